package batch_test

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/gavel-mcp/gavel/pdp/internal/batch"
)

type failure []int

func (failure) Error() string { return "failed" }

func TestEachItemRunsOnceAndGetsItsOwnBatchsError(t *testing.T) {
	const items = 2000
	var ran []int // The race detector sees any two batches that overlap.
	batches := 0
	group := batch.New(func(items []int) error {
		ran, batches = append(ran, items...), batches+1
		return failure(items)
	})
	var callers sync.WaitGroup
	start := make(chan struct{})
	for i := range items {
		callers.Go(func() {
			<-start
			if with, _ := errors.AsType[failure](group.Do(i)); !slices.Contains(with, i) {
				t.Errorf("%d got the error of %v", i, with)
			}
		})
	}
	close(start)
	callers.Wait()
	if slices.Sort(ran); len(ran) != items || len(slices.Compact(ran)) != items || batches == items {
		t.Errorf("%d items ran, in %d batches", len(ran), batches)
	}
}
