// Package store opens the state that processes share: a folder with a SQLite file, or Redis.
package store

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gavel-mcp/gavel/pdp/internal/approval"
	"github.com/gavel-mcp/gavel/pdp/internal/block"
	"github.com/gavel-mcp/gavel/pdp/internal/catalog"
	"github.com/gavel-mcp/gavel/pdp/internal/counter"
	"github.com/gavel-mcp/gavel/pdp/internal/history"
	"github.com/gavel-mcp/gavel/pdp/internal/redis"
	"github.com/gavel-mcp/gavel/pdp/internal/sqlite"
)

type (
	totals    = counter.Store
	blocks    = block.Store
	lines     = history.Store
	approvals = approval.Store
	tools     = catalog.Store
)

// Store is all that a state keeps.
type Store interface {
	totals
	blocks
	lines
	approvals
	tools
	io.Closer
}

// IsURL reports whether a state is not a folder.
func IsURL(state string) bool { return strings.Contains(state, "://") }

// Open opens a folder, which it creates if need be, or a URL. trust may be nil. With charging, a Redis
// that could forget totals is an error; without, it can still take a block.
func Open(state string, trust func() *tls.Config, charging bool, logger *slog.Logger) (Store, error) {
	switch {
	case state == "":
		return nil, errors.New("a state folder is required")
	case IsURL(state):
		return redis.Open(redis.Config{URL: state, Trust: trust, Charging: charging})
	}
	if err := os.MkdirAll(state, 0o700); err != nil {
		return nil, fmt.Errorf("creating the state folder: %w", err)
	}
	database, err := sqlite.Open(filepath.Join(state, "gavel.db"), time.Now)
	if err == nil && database.Upgraded {
		logger.Warn("upgraded the state's format; restart any older Gavel that uses it", "state", state)
	}
	return database, err
}
