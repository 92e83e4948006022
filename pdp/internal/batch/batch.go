// Package batch lets concurrent callers share a commit, a round trip or a write.
package batch

import (
	"runtime"
	"sync"
)

const (
	probeEvery = 16
	maxYields  = 4
)

// Group runs one batch at a time, on the goroutine of a caller that is in it. So a caller that is
// alone waits for nobody, and wakes nobody.
type Group[T any] struct {
	run func(items []T) error

	// running is held by the caller whose batch runs, and guards lonely.
	running sync.Mutex
	// lonely counts the batches in a row that had one caller.
	lonely int

	mu   sync.Mutex
	next *batch[T]
}

type batch[T any] struct {
	items []T
	done  sync.WaitGroup
	err   error
}

// New returns a group that gives run the items in the order in which they came.
func New[T any](run func(items []T) error) *Group[T] { return &Group[T]{run: run} }

// Do returns the error of the batch that item was in, once that has run.
func (g *Group[T]) Do(item T) error {
	g.mu.Lock()
	b, leads := g.next, g.next == nil
	if leads {
		b = &batch[T]{}
		b.done.Add(1)
		g.next = b
	}
	b.items = append(b.items, item)
	g.mu.Unlock()
	if !leads {
		b.done.Wait()
		return b.err
	}

	defer b.done.Done()
	g.running.Lock()
	defer g.running.Unlock()
	g.gather(b)
	b.err = g.run(b.items)
	if g.lonely++; len(b.items) > 1 {
		g.lonely = 0
	}
	return b.err
}

// gather closes the batch. Under load it first lets the callers that are ready to run join it, and
// now and then it tries whether there are any.
func (g *Group[T]) gather(b *batch[T]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for size, yields := 0, 0; g.lonely%probeEvery == 0 && len(b.items) > size && yields < maxYields; yields++ {
		size = len(b.items)
		g.mu.Unlock()
		runtime.Gosched()
		g.mu.Lock()
	}
	g.next = nil
}
