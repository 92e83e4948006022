package main

import (
	"errors"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestScripts(t *testing.T) {
	examples, err := filepath.Abs("../../examples")
	check(t, err)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("EXAMPLES", examples)
			env.Setenv("XDG_STATE_HOME", filepath.Join(env.WorkDir, "xdg"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "capture": capture},
	})
}

// capture is the script command "capture VARIABLE [PATTERN]", which takes the last command's output, or its first match.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	out := strings.TrimSpace(ts.ReadFile("stdout"))
	if len(args) > 1 {
		out = regexp.MustCompile(args[1]).FindString(out)
	}
	ts.Setenv(args[0], out)
}

// exits is the script command "exits STATUS PROGRAM ARG...".
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// Stored totals are keyed by these names, so they may never change.
func TestDerivedServerNames(t *testing.T) {
	for want, command := range map[string][]string{
		"cli-cba965f9":           {"npx", "-y", "@claude-flow/cli@3.42.5", "mcp", "start"},
		"server-memory-bcc2c883": {`C:\node\npx.cmd`, "@modelcontextprotocol/server-memory"},
		"stripe-mcp-01669d76":    {"/usr/bin/stripe-mcp", "sk_live_secret"},
		"npx-6669c6ef":           {"npx", "--token", "secret", "server"},
	} {
		if got := serverName(command); got != want {
			t.Errorf("%q is named %s, want %s", command, got, want)
		}
	}
	if got := remoteName("https://user:secret@mcp.example.com:8443/secret/mcp?key=secret"); got != "mcp.example.com-ef3c817d" {
		t.Errorf("a URL is named %s", got)
	}
}
