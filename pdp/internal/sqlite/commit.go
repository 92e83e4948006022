package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"time"

	"github.com/gavel-mcp/gavel/pdp/internal/counter"
)

const (
	maxBatch = 64
	// sweepEvery is how often ended windows, ended marks and surplus receipts are removed.
	sweepEvery = time.Minute
	// keepEnded leaves room for a clock that is set back.
	keepEnded = time.Hour
)

// job is one caller's share of a transaction.
type job struct {
	work func(tx *sql.Tx, now time.Time) error
	done chan error
}

// do runs work in a transaction that concurrent callers share. Once the work is taken up, do
// waits for the commit whatever happens to ctx, so that the caller knows what was charged.
func (s *Store) do(ctx context.Context, work func(tx *sql.Tx, now time.Time) error) error {
	j := job{work, make(chan error, 1)}
	select {
	case s.jobs <- j:
		return <-j.done
	case <-s.closing:
		return errors.New("the store is closed")
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Store) commitJobs() {
	for {
		select {
		case first := <-s.jobs:
			batch := s.gather(first)
			err := transact(s.db, func(tx *sql.Tx) error { return s.run(tx, batch) })
			for _, j := range batch {
				j.done <- err
			}
		case <-s.closing:
			return
		}
	}
}

func (s *Store) gather(first job) []job {
	batch := []job{first}
	for len(batch) < maxBatch {
		select {
		case j := <-s.jobs:
			batch = append(batch, j)
		default:
			return batch
		}
	}
	return batch
}

// checkFile keeps a process from going on with a deleted file, which other processes cannot see.
func (s *Store) checkFile() error {
	if file, err := os.Stat(s.path); err != nil || !os.SameFile(file, s.file) {
		return errors.New("its file was removed or replaced; restart Gavel")
	}
	return nil
}

func (s *Store) run(tx *sql.Tx, batch []job) error {
	if err := s.checkFile(); err != nil {
		return err
	}
	// The clock is read under the write lock, so a process that had to wait charges no stale window,
	// and for each job, so that the times give the order.
	var now time.Time
	for _, j := range batch {
		now = s.now()
		if err := j.work(tx, now); err != nil {
			return err
		}
	}
	if now.Sub(s.swept) < sweepEvery {
		return nil
	}
	s.swept = now
	if err := s.details.sweep(tx, now); err != nil {
		return err
	}
	if _, err := tx.Exec("DELETE FROM totals WHERE ends < ?", now.Add(-keepEnded).Unix()); err != nil {
		return err
	}
	if _, err := tx.Exec("DELETE FROM marks WHERE ends < ?", now.Add(-keepEnded).UnixMicro()); err != nil {
		return err
	}
	_, err := tx.Exec("DELETE FROM receipts WHERE number <= (SELECT number FROM receipts ORDER BY number DESC LIMIT 1 OFFSET ?)", counter.MaxReceipts)
	return err
}
