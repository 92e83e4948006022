// Package policyfile keeps a policy file loaded: it follows edits, and keeps the last good version.
package policyfile

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gavel-mcp/gavel/pdp/internal/engine"
	"github.com/gavel-mcp/gavel/translate"
)

const (
	// The file is polled, since change notifications miss symlink swaps and network file systems.
	pollEvery = 200 * time.Millisecond
	// coarsestClock is the longest time in which two edits can get one modification time.
	coarsestClock = 2 * time.Second
)

// Policy is one version of the file.
type Policy struct {
	*engine.Engine
	Name, Version string
	// Replaced is closed when a later version takes over.
	Replaced chan struct{}
}

// File is a policy file and the version of it that is in force.
type File struct {
	path, name string
	logger     *slog.Logger
	current    atomic.Pointer[Policy]

	seen os.FileInfo
	// readAgainAt, unless zero, is when to look for an edit that left the size and time unchanged.
	readAgainAt time.Time
	complaint   string
}

// Open loads the policy at path.
func Open(path string, logger *slog.Logger) (*File, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	f := &File{path: path, name: nameOf(absolute), logger: logger}
	return f, f.load()
}

// nameOf gives NAME for both NAME/policy.json and NAME.json. Totals of scope "policy" are stored under it.
func nameOf(path string) string {
	name := filepath.Base(path)
	if name == "policy.json" {
		name = filepath.Base(filepath.Dir(path))
	} else {
		name = strings.TrimSuffix(name, filepath.Ext(name))
	}
	return strings.ToValidUTF8(name, "\uFFFD")
}

// Current returns the last good version.
func (f *File) Current() *Policy { return f.current.Load() }

// Follow applies edits until ctx ends.
func (f *File) Follow(ctx context.Context) {
	if !f.seen.Mode().IsRegular() {
		return // A pipe can be read only once.
	}
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if f.mayHaveChanged() {
				f.reload()
			}
		}
	}
}

func (f *File) mayHaveChanged() bool {
	info, err := os.Stat(f.path)
	if err != nil || f.seen == nil {
		return true
	}
	same := os.SameFile(info, f.seen) && info.Size() == f.seen.Size() && info.ModTime().Equal(f.seen.ModTime())
	return !same || !f.readAgainAt.IsZero() && time.Now().After(f.readAgainAt)
}

func (f *File) reload() {
	err := f.load()
	if err == nil {
		f.complaint = ""
		return
	}
	if err.Error() == f.complaint {
		return
	}
	f.complaint = err.Error()
	if invalid, ok := errors.AsType[*translate.InvalidError](err); ok {
		for _, problem := range invalid.Problems {
			f.logger.Error(problem.String())
		}
		err = errors.New("the file is not valid")
	}
	f.logger.Error("the policy was not reloaded; the last good one stays", "version", f.Current().Version, "cause", err)
}

func (f *File) load() error {
	parsed, err := f.read()
	if err != nil {
		return err
	}
	previous := f.Current()
	if previous != nil && previous.Version == parsed.Version() {
		return nil
	}
	compiled, err := engine.New(parsed)
	if err != nil {
		return fmt.Errorf("compiling %s: %w", f.path, err)
	}
	for _, warning := range parsed.Warnings() {
		f.logger.Warn(warning.String())
	}
	f.current.Store(&Policy{compiled, f.name, parsed.Version(), make(chan struct{})})
	if previous != nil {
		close(previous.Replaced)
		f.logger.Info("reloaded the policy", "version", parsed.Version())
	}
	return nil
}

func (f *File) read() (*translate.Policy, error) {
	f.seen, f.readAgainAt = nil, time.Time{}
	file, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if f.seen, err = file.Stat(); err != nil {
		return nil, err
	}
	if time.Since(f.seen.ModTime()) < coarsestClock {
		f.readAgainAt = time.Now().Add(coarsestClock / 3)
	}
	return translate.Parse(f.path, file)
}
