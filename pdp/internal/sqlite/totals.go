package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gavel-mcp/gavel/pdp/internal/counter"
)

const (
	nameColumns = "counter, scope, span, policy, server, grant_name, session, split, shadow"
	keyColumns  = "ends, " + nameColumns
	readTotal   = "SELECT total FROM totals WHERE (" + keyColumns + ") = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
	addToTotal  = "INSERT INTO totals (" + keyColumns + ", total, last_max) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) " +
		"ON CONFLICT DO UPDATE SET total = total + excluded.total, last_max = excluded.last_max RETURNING total, generation"
	addReceipt = "INSERT INTO receipts (id, charges) VALUES (?, ?)"
	selected   = " FROM totals WHERE ends > ?1 AND ?2 IN ('', counter) AND ?3 IN ('', server) AND ?4 IN ('', grant_name) AND ?5 IN ('', split)"
)

// made is one charge on a receipt.
type made struct {
	Generation   int64          `json:"generation"`
	Amount       counter.Amount `json:"amount"`
	RefundFailed bool           `json:"refund_failed"`
}

func keyValues(key counter.Key, ends time.Time) []any {
	return []any{ends.Unix(), key.Counter, key.Scope, string(key.Window), key.Policy, key.Server, key.Grant, key.Session, key.Split, key.Shadow}
}

// Charge implements [counter.Store].
func (s *Store) Charge(ctx context.Context, bill counter.Bill) (counter.Result, error) {
	charges, receipt := bill.Charges, bill.Receipt
	var result counter.Result
	err := s.do(ctx, func(tx *sql.Tx, now time.Time) (err error) {
		if result.Hindrance, err = hindrance(tx, bill, now); err != nil || result.Hindrance != 0 {
			result.Now = now
			return err
		}
		if result, err = s.measure(tx, charges, now); err != nil || !result.Fits || receipt == "" {
			return err
		}
		if bill.Approval != "" {
			if err := spend(tx, bill.Approval); err != nil {
				return err
			}
		}
		if err := setMarks(tx, bill.Marking, now); err != nil || len(charges) == 0 {
			return err
		}
		add, note := tx.Stmt(s.add), tx.Stmt(s.note)
		defer add.Close()
		defer note.Close()
		record := make([]made, len(charges))
		for i, charge := range charges {
			total := &result.Totals[i]
			record[i] = made{Amount: charge.Amount, RefundFailed: charge.RefundFailed}
			values := append(keyValues(charge.Key, total.Ends), int64(charge.Amount), int64(charge.Max))
			if err := add.QueryRow(values...).Scan(&total.Amount, &record[i].Generation); err != nil {
				return err
			}
		}
		encoded, err := json.Marshal(record)
		if err == nil {
			_, err = note.Exec(receipt, string(encoded))
		}
		return err
	})
	if err != nil {
		return counter.Result{}, err
	}
	return result, nil
}

func hindrance(tx *sql.Tx, bill counter.Bill, now time.Time) (counter.Hindrance, error) {
	if bill.Approval != "" {
		if ok, err := isSpendable(tx, bill.Approval, now); !ok {
			return counter.ApprovalGone, err
		}
	}
	return checkMarks(tx, bill.Marking, now)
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

// Settle implements [counter.Store].
func (s *Store) Settle(ctx context.Context, settlements []counter.Settlement) ([]counter.Settled, error) {
	settled := make([]counter.Settled, len(settlements))
	return settled, s.do(ctx, func(tx *sql.Tx, now time.Time) (err error) {
		for i := 0; i < len(settled) && err == nil; i++ {
			settled[i], err = settle(tx, settlements[i], now)
			settled[i].At = now
		}
		return err
	})
}

func settle(tx *sql.Tx, settlement counter.Settlement, now time.Time) (settled counter.Settled, err error) {
	var encoded []byte
	var record []made
	err = tx.QueryRow("DELETE FROM receipts WHERE id = ? RETURNING charges", settlement.Receipt).Scan(&encoded)
	if errors.Is(err, sql.ErrNoRows) {
		return settled, nil
	}
	if settled.Found = true; err == nil {
		err = json.Unmarshal(encoded, &record)
	}
	for _, charge := range record {
		if err == nil && (settlement.Release == counter.ReleaseAll || settlement.Release == counter.ReleaseFailed && charge.RefundFailed) {
			var count int64
			count, err = changed(tx.Exec("UPDATE totals SET total = max(0, total - ?) WHERE generation = ? AND ends > ?", int64(charge.Amount), charge.Generation, now.Unix()))
			settled.Refunded = settled.Refunded || count > 0
		}
	}
	return settled, err
}

func changed(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// List implements [counter.Store].
func (s *Store) List(ctx context.Context, filter counter.Filter) ([]counter.Entry, error) {
	const query = "SELECT " + keyColumns + ", total, last_max" + selected
	rows, err := s.db.QueryContext(ctx, query, s.now().Unix(), filter.Counter, filter.Server, filter.Grant, filter.Split)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var entries []counter.Entry
	for rows.Next() {
		var e counter.Entry
		var ends int64
		if err := rows.Scan(&ends, &e.Counter, &e.Scope, &e.Window, &e.Policy, &e.Server, &e.Grant, &e.Session, &e.Split, &e.Shadow, &e.Amount, &e.Max); err != nil {
			return nil, err
		}
		e.Ends = time.Unix(ends, 0).UTC()
		if filter.Selects(e.Key) {
			entries = append(entries, e)
		}
	}
	return entries, rows.Err()
}

// Reset implements [counter.Store].
func (s *Store) Reset(ctx context.Context, filter counter.Filter) (counter.Removal, error) {
	return s.remove(ctx, func(tx *sql.Tx, now time.Time) (sql.Result, error) {
		if filter.Only != (counter.Key{}) {
			return tx.Exec("DELETE FROM totals WHERE ends > ? AND ("+nameColumns+") = (?, ?, ?, ?, ?, ?, ?, ?, ?)", keyValues(filter.Only, now)...)
		}
		return tx.Exec("DELETE"+selected, now.Unix(), filter.Counter, filter.Server, filter.Grant, filter.Split)
	})
}

func (s *Store) remove(ctx context.Context, statement func(*sql.Tx, time.Time) (sql.Result, error)) (removal counter.Removal, err error) {
	err = s.do(ctx, func(tx *sql.Tx, now time.Time) (err error) {
		removal.From, removal.Until = now, now
		removal.Count, err = changed(statement(tx, now))
		return err
	})
	return removal, err
}
