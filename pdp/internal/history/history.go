// Package history keeps the newest lines of every process's decision log in the store. A place in it
// is a position: the number of bytes that had ever been appended there.
package history

import (
	"context"
	"iter"
)

const (
	// Capacity is in bytes, not lines, since callers choose how long a line is.
	Capacity = 64 << 20
	page     = 1 << 20
)

// Batch is whole lines, and the position at which they end.
type Batch struct {
	Position int64
	Lines    []byte
}

// End describes a history as of its newest batch.
type End struct {
	Position int64
	// Dropped counts the lines that never reached it.
	Dropped int64
}

// Store keeps one history for any number of processes.
type Store interface {
	// Append adds lines, which are not empty, and removes the batches that end Capacity or more before them.
	Append(ctx context.Context, lines []byte, dropped int64) error
	End(ctx context.Context) (End, error)
	// Batches returns those that end past after and no later than through, oldest first.
	Batches(ctx context.Context, after, through int64) ([]Batch, error)
}

// Backwards yields the batches up to position, newest first.
func Backwards(ctx context.Context, store Store, position int64) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for through := position; through > max(0, position-Capacity); through -= page {
			batches, err := store.Batches(ctx, max(0, through-page), through)
			if !yield(join(batches), err) {
				return
			}
		}
	}
}

// Since returns a page of the lines past after, and the position to go on from. It also says whether
// lines were passed over, because the history has moved on or has lost its end.
func Since(ctx context.Context, store Store, after int64, end End) (next Batch, skipped bool, err error) {
	for from := max(after, end.Position-Capacity); from < end.Position; from += page {
		batches, err := store.Batches(ctx, from, from+page)
		if err != nil {
			return next, false, err
		}
		if len(batches) > 0 {
			return Batch{batches[len(batches)-1].Position, join(batches)}, batches[0].Position-int64(len(batches[0].Lines)) != after, nil
		}
	}
	return Batch{Position: end.Position}, after != end.Position, nil
}

func join(batches []Batch) (lines []byte) {
	for _, batch := range batches {
		lines = append(lines, batch.Lines...)
	}
	return lines
}
