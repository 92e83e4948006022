package main

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/gavel-mcp/gavel/cmd/internal/certs"
)

func isURL(state string) bool { return strings.Contains(state, "://") }

// withoutSecrets leaves of a URL only the parts that cannot hold a password.
func withoutSecrets(state string) string {
	if !isURL(state) {
		return state
	}
	parsed, err := url.Parse(state)
	if err != nil {
		return "a URL"
	}
	return parsed.Scheme + "://" + parsed.Host
}

// prepareState completes the options that say where things are kept.
func (t *target) prepareState() (err error) {
	if t.State, err = locateState(t.State); err != nil || !isURL(t.State) {
		return err
	}
	if t.stateFiles.Given() {
		source, err := certs.Open(t.stateFiles, readUserFile)
		if err != nil {
			return err
		}
		t.StateTLS = source.Current
	}
	// The history in Redis is written after the answer, and no call may run unlogged.
	if t.Policy != "" && t.DecisionLog == nil && t.LogFolder == "" {
		home, err := locateState("")
		if err != nil {
			return fmt.Errorf("finding a folder for the decision log: %w", err)
		}
		t.LogFolder = filepath.Join(home, "redis-log")
	}
	return nil
}

func locateState(flag string) (string, error) {
	switch xdg := os.Getenv("XDG_STATE_HOME"); {
	case flag != "":
		return expandHome(flag)
	case filepath.IsAbs(xdg):
		return filepath.Join(xdg, "gavel"), nil
	case runtime.GOOS == "darwin":
		return expandHome("~/Library/Application Support/gavel")
	case runtime.GOOS == "windows":
		return expandHome("~/AppData/Local/gavel")
	}
	return expandHome("~/.local/state/gavel")
}
