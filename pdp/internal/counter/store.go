// Package counter defines the totals that limits are charged to, and the store that keeps them.
package counter

import (
	"context"
	"time"
)

// Key names a total, apart from its window in time. Fields that the scope does not use are empty.
type Key struct {
	Counter string
	Scope   string
	Window  Window
	Owner
}

// Owner is whose calls a total counts.
type Owner struct {
	Policy, Server, Grant, Session string
}

// Within returns the part of the owner that a scope tells apart.
func (o Owner) Within(scope string) (owner Owner, known bool) {
	switch scope {
	case "session":
		return Owner{Server: o.Server, Grant: o.Grant, Session: o.Session}, true
	case "grant":
		return Owner{Server: o.Server, Grant: o.Grant}, true
	case "server":
		return Owner{Server: o.Server}, true
	case "policy":
		return Owner{Policy: o.Policy}, true
	}
	return Owner{}, scope == "global"
}

// Charge is what one call adds to one total.
type Charge struct {
	Key
	Amount, Max Amount
}

// Fits reports whether the charge can be added to total.
func (c Charge) Fits(total Amount) bool { return total+c.Amount <= c.Max }

// Total is the state of a key's current window.
type Total struct {
	Amount Amount
	Ends   time.Time
	// Generation tells this total from those of other windows, and from its successor after a reset.
	Generation int64
}

// Result is the answer to a call's charges.
type Result struct {
	// Fits is whether every charge fits.
	Fits bool
	// Totals has an entry for each charge. It includes the charges only if they were made.
	Totals []Total
	// Now is the time that picked the windows.
	Now time.Time
}

// Refund takes a charge back from the generation that it went to, if that still exists.
type Refund struct {
	Charge
	Generation int64
}

// Filter selects the totals that match each field that is not empty.
type Filter struct {
	Counter, Server, Grant string
}

// Entry is a total as an operator sees it.
type Entry struct {
	Key
	Total
	// Max is that of the last charge.
	Max Amount
}

// Store keeps totals for any number of processes.
type Store interface {
	// Charge makes all the charges, whose keys are distinct, or none. A dry run makes none.
	Charge(ctx context.Context, charges []Charge, dryRun bool) (Result, error)
	Refund(ctx context.Context, refunds []Refund) error
	// List returns the totals whose windows have not ended.
	List(ctx context.Context, filter Filter) ([]Entry, error)
	// Reset removes the totals that List would return, and counts them.
	Reset(ctx context.Context, filter Filter) (int64, error)
	Close() error
}
