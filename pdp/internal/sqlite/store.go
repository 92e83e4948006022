package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/gavel-mcp/gavel/pdp/internal/batch"
)

// Store implements store.Store.
type Store struct {
	// Upgraded is set if Open found an older format.
	Upgraded bool

	path    string
	file    os.FileInfo
	db      *sql.DB
	details detailFolder
	now     func() time.Time
	jobs    *batch.Group[job]

	// writing guards the rest. tx is nil once the store is closed.
	writing sync.Mutex
	tx      *transaction
	swept   time.Time
}

// Open opens the file at path, or creates it. The clock now picks the windows.
func Open(path string, now func() time.Time) (*Store, error) {
	db, upgraded, err := openDatabase(path)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	s := &Store{Upgraded: upgraded, path: path, db: db, details: detailFolder(path + "-arguments"), now: now}
	s.jobs, s.tx = batch.New(s.commit), &transaction{prepared: map[string]*sql.Stmt{}, ledger: ledger{tallies: map[slot]*tally{}}}
	if s.file, err = os.Stat(path); err == nil {
		s.tx.conn, err = db.Conn(context.Background())
	}
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, errors.Join(err, db.Close()))
	}
	// A connection that is opened later might find another file.
	if err := db.Ping(); err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, errors.Join(err, s.Close()))
	}
	return s, nil
}

// Close finishes the transaction under way and closes the file.
func (s *Store) Close() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	tx := s.tx
	s.tx = nil
	return errors.Join(tx.close(), s.db.Close())
}
