package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// expandHome does what a shell would, since MCP clients start the proxy without one.
func expandHome(path string) (string, error) {
	rest, underHome := strings.CutPrefix(path, "~/")
	if !underHome {
		return path, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("cannot find %s: %w; give an absolute path", path, err)
	}
	return filepath.Join(home, rest), nil
}

func openUserFile(path string) (*os.File, error) {
	path, err := expandHome(path)
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}

// readUserFile returns a text file's content in UTF-8.
func readUserFile(path string) ([]byte, error) {
	file, err := openUserFile(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
