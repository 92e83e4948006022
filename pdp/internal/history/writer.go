package history

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gavel-mcp/gavel/pdp/internal/decisionlog"
)

const (
	// linger is how long a line waits for others to join its batch.
	linger     = 100 * time.Millisecond
	retryAfter = 500 * time.Millisecond
	batchSize  = 64 << 10
	// maxQueued bounds the bytes held while the store is away. Later lines are dropped, and counted.
	maxQueued = 16 << 20
	closeTime = 5 * time.Second
)

// Writer sends lines to a store in batches, and never makes a call wait. It is safe for concurrent use.
type Writer struct {
	store  Store
	logger *slog.Logger
	wake   chan struct{}

	dropped atomic.Int64
	// flushing guards recorded, which is how much of dropped the store knows of, and late.
	flushing sync.Mutex
	recorded int64
	late     bool

	mu     sync.Mutex
	queued []byte
	closed bool
}

// NewWriter returns a writer, which needs Run and Close.
func NewWriter(store Store, logger *slog.Logger) *Writer {
	return &Writer{store: store, logger: logger, wake: make(chan struct{}, 1)}
}

// Write queues whole lines.
func (w *Writer) Write(lines []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.closed:
		return 0, os.ErrClosed
	case len(w.queued) >= maxQueued:
		w.dropped.Add(countLines(lines))
	default:
		w.queued = append(w.queued, lines...)
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
	return len(lines), nil
}

func countLines(lines []byte) int64 { return int64(bytes.Count(lines, []byte("\n"))) }

// Dropped counts the lines that this writer has given up on.
func (w *Writer) Dropped() int64 { return w.dropped.Load() }

// Run sends batches until ctx ends.
func (w *Writer) Run(ctx context.Context) {
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
			if due == nil {
				due = time.After(linger)
			}
		case <-due:
			if due = nil; w.Flush(ctx) != nil {
				due = time.After(retryAfter)
			}
		}
	}
}

// Flush sends what is queued now. A batch whose reply was lost is sent again, so readers ignore repeats.
func (w *Writer) Flush(ctx context.Context) error {
	w.flushing.Lock()
	defer w.flushing.Unlock()
	w.mu.Lock()
	rest := w.queued
	w.mu.Unlock()
	for len(rest) > 0 {
		last := min(batchSize, len(rest)) - 1
		size := last + bytes.IndexByte(rest[last:], '\n') + 1
		dropped := w.dropped.Load() - w.recorded
		batch := rest[:size:size]
		if w.late {
			batch = append(batch, decisionlog.Late...)
		}
		if err := w.store.Append(ctx, batch, dropped); err != nil {
			w.late = true
			return err
		}
		if w.recorded += dropped; dropped > 0 {
			w.logger.Warn("some lines were dropped from the history while the store was away", "count", dropped)
		}
		rest = rest[size:]
		w.mu.Lock()
		w.queued = w.queued[size:]
		w.mu.Unlock()
	}
	w.late = false
	return nil
}

// Close makes a last try, and says what never reached the store. Later writes fail.
func (w *Writer) Close() {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), closeTime)
	defer cancel()
	if err := w.Flush(ctx); err != nil {
		w.logger.Error("some lines never reached the history", "count", w.dropped.Add(countLines(w.queued))-w.recorded, "cause", err)
	}
}
