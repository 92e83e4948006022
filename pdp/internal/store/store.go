// Package store opens the state that processes share: a folder with a SQLite file, or Redis.
package store

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gavel-mcp/gavel/pdp/internal/block"
	"github.com/gavel-mcp/gavel/pdp/internal/counter"
	"github.com/gavel-mcp/gavel/pdp/internal/history"
	"github.com/gavel-mcp/gavel/pdp/internal/redis"
	"github.com/gavel-mcp/gavel/pdp/internal/sqlite"
)

type (
	totals = counter.Store
	blocks = block.Store
	lines  = history.Store
)

// Store is all that a state keeps.
type Store interface {
	totals
	blocks
	lines
	io.Closer
}

// IsURL reports whether a state is not a folder.
func IsURL(state string) bool { return strings.Contains(state, "://") }

// Open opens a folder, which it creates if need be, or a URL. trust may be nil.
func Open(state string, trust func() *tls.Config) (Store, error) {
	switch {
	case state == "":
		return nil, errors.New("a state folder is required")
	case IsURL(state):
		return redis.Open(state, trust, nil)
	}
	if err := os.MkdirAll(state, 0o700); err != nil {
		return nil, fmt.Errorf("creating the state folder: %w", err)
	}
	return sqlite.Open(filepath.Join(state, "gavel.db"), time.Now)
}
