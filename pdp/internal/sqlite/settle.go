package sqlite

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gavel-mcp/gavel/pdp/internal/counter"
)

// Settle implements [counter.Store].
func (s *Store) Settle(ctx context.Context, settlements []counter.Settlement) ([]counter.Settled, error) {
	ids := make([]string, len(settlements))
	for i, settlement := range settlements {
		ids[i] = settlement.Receipt
	}
	list, err := json.Marshal(ids)
	if err != nil {
		return nil, err
	}
	settled := make([]counter.Settled, len(settlements))
	return settled, s.do(ctx, func(tx *transaction, now time.Time) error {
		receipts, err := takeReceipts(tx, string(list))
		for i := 0; i < len(settled) && err == nil; i++ {
			record, found := receipts[ids[i]]
			delete(receipts, ids[i])
			if settled[i] = (counter.Settled{Found: found, At: now}); found && settlements[i].Release != counter.ReleaseNone {
				settled[i].Refunded, err = refund(tx, record, settlements[i].Release, now)
			}
		}
		return err
	})
}

// takeReceipts removes those in a JSON list, and returns their charges.
func takeReceipts(tx *transaction, list string) (map[string]string, error) {
	rows, err := tx.Query("DELETE FROM receipts WHERE id IN (SELECT value FROM json_each(?)) RETURNING id, charges", list)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	receipts := map[string]string{}
	var id, record string
	for rows.Next() {
		if err := rows.Scan(&id, &record); err != nil {
			return nil, err
		}
		receipts[id] = record
	}
	return receipts, rows.Err()
}

func refund(tx *transaction, record string, release counter.Release, now time.Time) (refunded bool, err error) {
	var charges []made
	err = json.Unmarshal([]byte(record), &charges)
	for _, charge := range charges {
		if err == nil && (release == counter.ReleaseAll || release == counter.ReleaseFailed && charge.RefundFailed) {
			var count int64
			count, err = changed(tx.Exec("UPDATE totals SET total = max(0, total - ?) WHERE generation = ? AND ends > ?", int64(charge.Amount), charge.Generation, now.Unix()))
			refunded = refunded || count > 0
		}
	}
	return refunded, err
}
