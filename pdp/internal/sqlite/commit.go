package sqlite

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/gavel-mcp/gavel/pdp/internal/counter"
)

const (
	// trimEvery is how many receipts may be added before the surplus is removed.
	trimEvery = counter.MaxReceipts / 10
	// sweepEvery is how often ended windows, ended marks and surplus receipts are removed.
	sweepEvery = time.Minute
	// keepEnded leaves room for a clock that is set back.
	keepEnded = time.Hour
)

// job is one caller's share of a transaction.
type job struct {
	work func(tx *transaction, now time.Time) error
	// charges is set if work reaches totals and receipts only through the ledger.
	charges bool
}

// do runs work in a transaction that concurrent callers share.
func (s *Store) do(ctx context.Context, work func(tx *transaction, now time.Time) error) error {
	return s.jobs.Do(ctx, job{work: work})
}

func (s *Store) commit(batch []job) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.tx == nil {
		return errors.New("the store is closed")
	}
	return s.tx.run(func() error { return s.run(s.tx, batch) })
}

// checkFile keeps a process from going on with a deleted file, which other processes cannot see.
func (s *Store) checkFile() error {
	if file, err := os.Stat(s.path); err != nil || !os.SameFile(file, s.file) {
		return errors.New("its file was removed or replaced; restart Gavel")
	}
	return nil
}

func (s *Store) run(tx *transaction, batch []job) error {
	if err := s.checkFile(); err != nil {
		return err
	}
	for _, j := range batch {
		if !j.charges {
			if err := tx.post(); err != nil {
				return err
			}
		}
		// The clock is read under the write lock, so a process that had to wait charges no stale window,
		// and for each job, so that the times give the order.
		if err := j.work(tx, s.now()); err != nil {
			return err
		}
	}
	if err := tx.post(); err != nil {
		return err
	}
	if now := s.now(); now.Sub(s.swept) >= sweepEvery {
		s.swept = now
		return s.sweep(tx, now)
	}
	if tx.ledger.noted >= trimEvery {
		return trimReceipts(tx)
	}
	return nil
}

func (s *Store) sweep(tx *transaction, now time.Time) error {
	if err := s.details.sweep(tx, now); err != nil {
		return err
	}
	if _, err := tx.Exec("DELETE FROM totals WHERE ends < ?", now.Add(-keepEnded).Unix()); err != nil {
		return err
	}
	if _, err := tx.Exec("DELETE FROM marks WHERE ends < ?", now.Add(-keepEnded).UnixMicro()); err != nil {
		return err
	}
	return trimReceipts(tx)
}

func trimReceipts(tx *transaction) error {
	tx.ledger.noted = 0
	_, err := tx.Exec("DELETE FROM receipts WHERE number <= (SELECT number FROM receipts ORDER BY number DESC LIMIT 1 OFFSET ?)", counter.MaxReceipts)
	return err
}
