package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/gavel-mcp/gavel/pdp/internal/counter"
)

const (
	keyColumns = "ends, counter, scope, span, policy, server, grant_name, session"
	readTotal  = "SELECT total FROM totals WHERE (" + keyColumns + ") = (?, ?, ?, ?, ?, ?, ?, ?)"
	addToTotal = "INSERT INTO totals (" + keyColumns + ", total, last_max) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) " +
		"ON CONFLICT DO UPDATE SET total = total + excluded.total, last_max = excluded.last_max RETURNING total, generation"
	selected = " FROM totals WHERE ends > ?1 AND ?2 IN ('', counter) AND ?3 IN ('', server) AND ?4 IN ('', grant_name)"
)

// Store is a [counter.Store].
type Store struct {
	path      string
	file      os.FileInfo
	db        *sql.DB
	read, add *sql.Stmt
	now       func() time.Time

	jobs      chan job
	closing   chan struct{}
	committer sync.WaitGroup
	swept     time.Time
}

// Open opens the file at path, or creates it. The clock now picks the windows.
func Open(path string, now func() time.Time) (*Store, error) {
	db, err := openDatabase(path)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	read, readErr := db.Prepare(readTotal)
	add, addErr := db.Prepare(addToTotal)
	file, statErr := os.Stat(path)
	if err := errors.Join(readErr, addErr, statErr); err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, errors.Join(err, db.Close()))
	}
	s := &Store{path: path, file: file, db: db, read: read, add: add, now: now, jobs: make(chan job), closing: make(chan struct{})}
	s.committer.Go(s.commitJobs)
	return s, nil
}

// Close finishes the transaction under way and closes the file.
func (s *Store) Close() error {
	close(s.closing)
	s.committer.Wait()
	return s.db.Close()
}

func keyValues(key counter.Key, ends time.Time) []any {
	return []any{ends.Unix(), key.Counter, key.Scope, string(key.Window), key.Policy, key.Server, key.Grant, key.Session}
}

// Charge implements [counter.Store].
func (s *Store) Charge(ctx context.Context, charges []counter.Charge, dryRun bool) (counter.Result, error) {
	var result counter.Result
	err := s.do(ctx, func(tx *sql.Tx, now time.Time) (err error) {
		if result, err = s.measure(tx, charges, now); err != nil || !result.Fits || dryRun {
			return err
		}
		add := tx.Stmt(s.add)
		defer add.Close()
		for i, charge := range charges {
			total := &result.Totals[i]
			values := append(keyValues(charge.Key, total.Ends), int64(charge.Amount), int64(charge.Max))
			if err := add.QueryRow(values...).Scan(&total.Amount, &total.Generation); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return counter.Result{}, err
	}
	return result, nil
}

func (s *Store) measure(tx *sql.Tx, charges []counter.Charge, now time.Time) (counter.Result, error) {
	result := counter.Result{Fits: true, Now: now}
	read := tx.Stmt(s.read)
	defer read.Close()
	for _, charge := range charges {
		ends, err := charge.Window.End(now)
		if err != nil {
			return result, err
		}
		total := counter.Total{Ends: ends}
		err = read.QueryRow(keyValues(charge.Key, ends)...).Scan(&total.Amount)
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return result, err
		}
		result.Totals = append(result.Totals, total)
		result.Fits = result.Fits && charge.Fits(total.Amount)
	}
	return result, nil
}

// Refund implements [counter.Store].
func (s *Store) Refund(ctx context.Context, refunds []counter.Refund) error {
	return s.do(ctx, func(tx *sql.Tx, _ time.Time) error {
		for _, refund := range refunds {
			_, err := tx.Exec("UPDATE totals SET total = max(0, total - ?) WHERE generation = ?", int64(refund.Amount), refund.Generation)
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// List implements [counter.Store].
func (s *Store) List(ctx context.Context, filter counter.Filter) ([]counter.Entry, error) {
	const query = "SELECT " + keyColumns + ", total, last_max" + selected + " ORDER BY counter, scope, span, policy, server, grant_name, session"
	rows, err := s.db.QueryContext(ctx, query, s.now().Unix(), filter.Counter, filter.Server, filter.Grant)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var entries []counter.Entry
	for rows.Next() {
		var e counter.Entry
		var ends int64
		if err := rows.Scan(&ends, &e.Counter, &e.Scope, &e.Window, &e.Policy, &e.Server, &e.Grant, &e.Session, &e.Amount, &e.Max); err != nil {
			return nil, err
		}
		e.Ends = time.Unix(ends, 0).UTC()
		entries = append(entries, e)
	}
	return entries, rows.Err()
}

// Reset implements [counter.Store].
func (s *Store) Reset(ctx context.Context, filter counter.Filter) (count int64, err error) {
	err = s.do(ctx, func(tx *sql.Tx, now time.Time) error {
		result, err := tx.Exec("DELETE"+selected, now.Unix(), filter.Counter, filter.Server, filter.Grant)
		if err == nil {
			count, err = result.RowsAffected()
		}
		return err
	})
	return count, err
}
