// Package block is the operator's emergency stop. Blocks live in the store, and each process keeps
// a copy, so that checking one costs a call nothing and outlasts the store's absence.
package block

import (
	"context"
	"fmt"
	"time"
)

// Max bounds the blocks, since every process reads them all twice a second.
const Max = 1000

// ErrFull is for one block too many.
var ErrFull = fmt.Errorf("the limit of %d blocks is reached; remove one, or widen one that is there", Max)

// Selector selects the calls that match each name that is not empty.
type Selector struct {
	Server, Tool, Grant string
}

// Block refuses calls.
type Block struct {
	Selector
	Reason string
	// By names the key that made it.
	By string
	// At is kept to the second.
	At time.Time
}

// Store keeps blocks for any number of processes.
type Store interface {
	// Block replaces any block with the same selector.
	Block(ctx context.Context, b Block) error
	Unblock(ctx context.Context, calls Selector) (removed bool, err error)
	// Blocks returns all, in any order.
	Blocks(ctx context.Context) ([]Block, error)
}
