package main

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	launchers  = []string{"npx", "bunx", "uvx", "node", "python", "python3"}
	leadingRun = regexp.MustCompile(`^[\w-]{1,32}`)
)

// serverName derives a name such as "server-memory-1f2e3d4c" from a command line. Stored totals
// are keyed by it, so it must never change. Arguments may hold secrets: apart from the package
// that a launcher runs, they enter only the hash.
func serverName(command []string) string {
	label := baseName(command[0])
	rest := slices.DeleteFunc(slices.Clone(command[1:]), func(arg string) bool { return arg == "-y" || arg == "--yes" })
	if slices.Contains(launchers, label) && len(rest) > 0 && !strings.HasPrefix(rest[0], "-") && !strings.Contains(rest[0], "://") {
		label = baseName(rest[0])
	}
	return labelled(label, strings.Join(command, "\x00"))
}

// remoteName is serverName for a URL, such as "mcp.example.com-1f2e3d4c". Only the host is shown.
func remoteName(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return labelled("", address)
	}
	return labelled(parsed.Hostname(), address)
}

func labelled(label, identity string) string {
	hash := sha256.Sum256([]byte(identity))
	return strings.TrimPrefix(fmt.Sprintf("%s-%x", label, hash[:4]), "-")
}

// baseName drops the folder or scope, and the extension or version.
func baseName(path string) string {
	return leadingRun.FindString(path[strings.LastIndexAny(path, `/\`)+1:])
}
