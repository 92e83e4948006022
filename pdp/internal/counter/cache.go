package counter

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	cacheSize = 8192
	// cacheLife bounds how long another process's refund or reset goes unseen.
	cacheLife = time.Second
)

// cache refuses from memory what could not fit the totals as last seen, so that an agent stuck
// in a loop costs the store little. It never allows.
type cache struct {
	Store
	now func() time.Time

	mu     sync.Mutex
	totals *simplelru.LRU[Key, sighting]
	// decreases counts refunds and resets. An answer that one overtook is not remembered.
	decreases uint64
}

type sighting struct {
	Total
	at time.Time
}

// WithCache puts an LRU cache in front of store.
func WithCache(store Store, now func() time.Time) Store {
	totals, _ := simplelru.NewLRU[Key, sighting](cacheSize, nil) // Fails only for a size below 1.
	return &cache{Store: store, now: now, totals: totals}
}

func (c *cache) Charge(ctx context.Context, charges []Charge, dryRun bool) (Result, error) {
	c.mu.Lock()
	refusal, known := c.recall(charges)
	decreases := c.decreases
	c.mu.Unlock()
	if known {
		return refusal, nil
	}

	result, err := c.Store.Charge(ctx, charges, dryRun)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && decreases == c.decreases {
		for i, charge := range charges {
			c.totals.Add(charge.Key, sighting{result.Totals[i], result.Now})
		}
	}
	return result, err
}

// recall needs every total, since a refusal reports them all.
func (c *cache) recall(charges []Charge) (refusal Result, known bool) {
	refusal.Now = c.now()
	for _, charge := range charges {
		seen, ok := c.totals.Get(charge.Key)
		if !ok || refusal.Now.Sub(seen.at) >= cacheLife || !refusal.Now.Before(seen.Ends) {
			return Result{}, false
		}
		refusal.Totals = append(refusal.Totals, seen.Total)
		known = known || !charge.Fits(seen.Amount)
	}
	return refusal, known
}

func (c *cache) Refund(ctx context.Context, refunds []Refund) error {
	err := c.Store.Refund(ctx, refunds)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.decreases++
	for _, refund := range refunds {
		c.totals.Remove(refund.Key)
	}
	return err
}

func (c *cache) Reset(ctx context.Context, filter Filter) (int64, error) {
	count, err := c.Store.Reset(ctx, filter)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.decreases++
	c.totals.Purge()
	return count, err
}
