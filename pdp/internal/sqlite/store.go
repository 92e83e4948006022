package sqlite

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
)

// Store implements store.Store.
type Store struct {
	// Upgraded is set if Open found an older format.
	Upgraded bool

	path    string
	file    os.FileInfo
	db      *sql.DB
	details detailFolder
	// These are what every charge runs.
	read, add, note *sql.Stmt
	now             func() time.Time

	jobs      chan job
	closing   chan struct{}
	committer sync.WaitGroup
	swept     time.Time
}

// Open opens the file at path, or creates it. The clock now picks the windows.
func Open(path string, now func() time.Time) (*Store, error) {
	db, upgraded, err := openDatabase(path)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	read, readErr := db.Prepare(readTotal)
	add, addErr := db.Prepare(addToTotal)
	note, noteErr := db.Prepare(addReceipt)
	file, statErr := os.Stat(path)
	if err := errors.Join(readErr, addErr, noteErr, statErr); err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, errors.Join(err, db.Close()))
	}
	s := &Store{Upgraded: upgraded, path: path, file: file, db: db, details: detailFolder(path + "-arguments"), read: read, add: add, note: note, now: now, jobs: make(chan job), closing: make(chan struct{})}
	s.committer.Go(s.commitJobs)
	return s, nil
}

// Close finishes the transaction under way and closes the file.
func (s *Store) Close() error {
	close(s.closing)
	s.committer.Wait()
	return s.db.Close()
}
