package reload

import (
	"context"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// settleTime is how long a value that comes from several files must stand before it replaces another.
const settleTime = 150 * time.Millisecond

// Source describes a file.
type Source[T any] struct {
	// Kind is a phrase such as "policy".
	Kind, Name, Path string
	// Parse may return no value if the version that it finds is current. It opens through open any
	// other file or folder that the value depends on.
	Parse func(in io.Reader, open Opener, current string) (value *T, version string, err error)
}

// File is a file and the version of it that is in force.
type File[T any] struct {
	source  Source[T]
	group   *Group
	current atomic.Pointer[T]

	mu     sync.Mutex
	status Status

	seen   sightings
	forced uint64
	// readAgainAt, unless zero, is when to look for an edit that left the size and time unchanged.
	readAgainAt time.Time
	complaint   string
	// unsettled is a version that the next reading has to confirm.
	unsettled string
}

// New returns a file that has not been read.
func New[T any](group *Group, source Source[T]) *File[T] {
	return &File[T]{source: source, group: group, status: Status{Kind: source.Kind, Name: source.Name, Path: source.Path}}
}

// Current returns the last good version. It is nil if there has been none, and for a nil file.
func (f *File[T]) Current() *T {
	if f == nil {
		return nil
	}
	return f.current.Load()
}

// Status returns how the file stands.
func (f *File[T]) Status() Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.status
}

// Follow applies edits until ctx ends. Nothing else may load the file meanwhile.
func (f *File[T]) Follow(ctx context.Context) {
	if own := f.seen[f.source.Path]; own != nil && !own.Mode().IsRegular() {
		return // A pipe can be read only once.
	}
	Poll(ctx, func() {
		if f.mayHaveChanged() {
			f.Try()
		}
	})
}

func (f *File[T]) mayHaveChanged() bool {
	return f.seen[f.source.Path] == nil || f.forced != f.group.forced.Load() || f.seen.changed() ||
		!f.readAgainAt.IsZero() && time.Now().After(f.readAgainAt)
}

// Try is Load, and logs a failure unless it is the same as the last.
func (f *File[T]) Try() {
	last := f.Status().Version
	err, complaint := f.Load(), ""
	if err != nil {
		complaint = err.Error()
	}
	isNew := err != nil && complaint != f.complaint
	f.complaint = complaint
	f.mu.Lock()
	if f.status.Stale = err != nil; isNew {
		f.status.Failures++
	}
	version := f.status.Version
	f.mu.Unlock()

	logger := f.group.Logger.With("file", f.source.Path)
	switch {
	case isNew:
		for line := range strings.SplitSeq(complaint, "\n") {
			f.group.Logger.Error(line)
		}
		if version == "" {
			logger.Error("the " + f.source.Kind + " was not loaded; its calls are refused")
		} else {
			logger.Error("the "+f.source.Kind+" was not reloaded; the last good one stays", "version", version)
		}
	case version != last && last != "":
		logger.Info("reloaded the "+f.source.Kind, "version", version)
	}
}

// Load reads the file, and puts it in force if it is good.
func (f *File[T]) Load() error {
	f.seen, f.readAgainAt, f.forced = sightings{}, time.Time{}, f.group.forced.Load()
	unsettled := f.unsettled
	f.unsettled = ""
	file, err := f.seen.open(f.source.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	current := f.Status().Version
	value, version, err := f.source.Parse(file, f.seen.open, current)
	if f.seen.recent() {
		f.readAgainAt = time.Now().Add(coarsestClock / 3)
	}
	if err != nil || value == nil {
		return err
	}
	if len(f.seen) > 1 && current != "" && version != current && version != unsettled {
		// A folder that lacks a file for a moment, as one being saved does, is valid and lacks rules.
		if time.Sleep(settleTime); f.seen.changed() {
			f.unsettled, f.readAgainAt = version, time.Now()
			return nil
		}
	}
	if f.current.Store(value); version == current {
		return nil
	}
	f.mu.Lock()
	f.status.Version = version
	f.mu.Unlock()
	f.group.Announce()
	return nil
}
