package counter_test

import (
	"context"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gavel-mcp/gavel/pdp/internal/counter"
	"github.com/gavel-mcp/gavel/pdp/internal/sqlite"
)

// fixture is a store on a clock that the test moves.
type fixture struct {
	counter.Store
	t       *testing.T
	seconds atomic.Int64
}

func (f *fixture) now() time.Time { return time.Unix(1_800_000_000+f.seconds.Load(), 0) }

func newSQLite(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t}
	store, err := sqlite.Open(filepath.Join(t.TempDir(), "a b?#%.db"), f.now)
	f.check(err)
	t.Cleanup(func() { f.check(store.Close()) })
	f.Store = store
	return f
}

func newCachedSQLite(t *testing.T) *fixture {
	t.Helper()
	f := newSQLite(t)
	f.Store = counter.WithCache(f.Store, f.now)
	return f
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func charge(name string, amount, most counter.Amount) counter.Charge {
	return counter.Charge{Key: counter.Key{Counter: name, Scope: "global", Window: "minute"}, Amount: amount, Max: most}
}

// expect charges, and returns what would give the first charge back.
func (f *fixture) expect(fits bool, charges ...counter.Charge) []counter.Refund {
	f.t.Helper()
	result, err := f.Charge(f.t.Context(), charges, false)
	if f.check(err); result.Fits != fits {
		f.t.Fatalf("%+v: got %+v", charges, result)
	}
	return []counter.Refund{{Charge: charges[0], Generation: result.Totals[0].Generation}}
}

// suite is what every store must do.
var suite = map[string]func(f *fixture){
	"all charges or none": func(f *fixture) {
		f.expect(false, charge("a", 2, 2), charge("b", 3, 2))
		f.expect(true, charge("a", 2, 2), charge("b", 2, 2))
		f.expect(false, charge("a", 1, 2))
	},
	"a dry run charges nothing": func(f *fixture) {
		_, err := f.Charge(f.t.Context(), []counter.Charge{charge("a", 1, 1)}, true)
		f.check(err)
		f.expect(true, charge("a", 1, 1))
	},
	"a raised max applies at once": func(f *fixture) {
		f.expect(true, charge("a", 1, 1))
		f.expect(false, charge("a", 1, 1))
		f.expect(true, charge("a", 1, 2))
	},
	"a new window starts at zero": func(f *fixture) {
		f.seconds.Store(59)
		f.expect(true, charge("a", 1, 1))
		f.expect(false, charge("a", 1, 1))
		f.seconds.Store(60)
		f.expect(true, charge("a", 1, 1))
	},
	"a refund makes room": func(f *fixture) {
		refund := f.expect(true, charge("a", 1, 1))
		f.expect(false, charge("a", 1, 1))
		f.check(f.Refund(f.t.Context(), refund))
		f.expect(true, charge("a", 1, 1))
	},
	"a refund stays in its window": func(f *fixture) {
		refund := f.expect(true, charge("a", 1, 1))
		f.seconds.Store(60)
		f.expect(true, charge("a", 1, 1))
		f.check(f.Refund(f.t.Context(), refund))
		f.expect(false, charge("a", 1, 1))
	},
	"a refund does not cross a reset": func(f *fixture) {
		refund := f.expect(true, charge("a", 1, 1))
		_, err := f.Reset(f.t.Context(), counter.Filter{})
		f.check(err)
		f.expect(true, charge("a", 1, 1))
		f.check(f.Refund(f.t.Context(), refund))
		f.expect(false, charge("a", 1, 1))
	},
	"filters select current totals": func(f *fixture) {
		f.expect(true, charge("ended", 1, 1))
		f.seconds.Store(60)
		mine := charge("a", 3, 5)
		mine.Owner = counter.Owner{Server: "s", Grant: "g' OR ''='"}
		f.expect(true, mine, charge("a", 1, 1), charge("b", 1, 1))
		for filter, want := range map[counter.Filter]int{{}: 3, {Counter: "a"}: 2, {Server: "s"}: 1, {Counter: "b", Server: "s"}: 0} {
			if entries, err := f.List(f.t.Context(), filter); err != nil || len(entries) != want {
				f.t.Errorf("%+v lists %+v, %v", filter, entries, err)
			}
		}
		if count, err := f.Reset(f.t.Context(), counter.Filter{Grant: mine.Grant}); err != nil || count != 1 {
			f.t.Errorf("reset %d: %v", count, err)
		}
		f.expect(false, charge("a", 1, 1))
	},
	"concurrent charges reach the limit exactly": func(f *fixture) {
		var admitted atomic.Int64
		var callers sync.WaitGroup
		for range 300 {
			callers.Go(func() {
				if result, _ := f.Charge(f.t.Context(), []counter.Charge{charge("a", 1, 200)}, false); result.Fits {
					admitted.Add(1)
				}
			})
		}
		if callers.Wait(); admitted.Load() != 200 {
			f.t.Errorf("admitted %d", admitted.Load())
		}
	},
}

func TestStores(t *testing.T) {
	for store, open := range map[string]func(*testing.T) *fixture{"sqlite": newSQLite, "cached sqlite": newCachedSQLite} {
		for name, run := range suite {
			t.Run(store+"/"+name, func(t *testing.T) { run(open(t)) })
		}
	}
}

func TestEndedTotalsAreRemoved(t *testing.T) {
	f := newSQLite(t)
	f.expect(true, charge("a", 1, 1))
	for _, step := range []struct {
		seconds int64
		removed bool
	}{{600, false}, {7200, true}} {
		f.seconds.Store(step.seconds)
		f.expect(true, charge("b", 1, 1))
		f.seconds.Store(0)
		f.expect(step.removed, charge("a", 1, 1))
	}
}

type counting struct {
	counter.Store
	charges int
}

func (c *counting) Charge(ctx context.Context, charges []counter.Charge, dryRun bool) (counter.Result, error) {
	c.charges++
	return c.Store.Charge(ctx, charges, dryRun)
}

func TestCacheRefusesFromMemoryAndNeverAllows(t *testing.T) {
	f := newSQLite(t)
	shared := f.Store
	behind := &counting{Store: shared}
	f.Store = counter.WithCache(behind, f.now)

	f.expect(true, charge("a", 1, 2))
	_, err := shared.Charge(t.Context(), []counter.Charge{charge("a", 1, 2)}, false)
	f.check(err)
	for range 100 {
		f.expect(false, charge("a", 1, 2))
	}
	if behind.charges != 2 {
		t.Errorf("the store was asked %d times, want 2", behind.charges)
	}

	_, err = shared.Reset(t.Context(), counter.Filter{})
	f.check(err)
	f.seconds.Add(1)
	f.expect(true, charge("a", 1, 2))
}
