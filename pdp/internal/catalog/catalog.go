// Package catalog remembers the tools that gateways have listed, for the console. No decision reads it.
package catalog

import (
	"context"
	"time"
)

// Capacity bounds the bytes of all entries. The longest unseen make room.
const Capacity = 32 << 20

// Entry is a tool as it was last listed.
type Entry struct {
	Server, Tool string
	// Grant listed it, under Policy.
	Grant, Policy string
	// Definition is JSON.
	Definition string
	// Seen is set by the store.
	Seen time.Time
}

// Size is what the entry takes of the capacity.
func (e Entry) Size() int {
	const overhead = 256
	return overhead + len(e.Server) + len(e.Tool) + len(e.Grant) + len(e.Policy) + len(e.Definition)
}

// Store keeps one catalog for any number of processes.
type Store interface {
	// NoteTools replaces any entries with the same server and tool.
	NoteTools(ctx context.Context, entries []Entry) error
	// Tools returns all entries, in any order.
	Tools(ctx context.Context) ([]Entry, error)
}
