// Package policyfile keeps a service's policies loaded: one file, or a folder of NAME/policy.json.
package policyfile

import (
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"strings"

	"github.com/gavel-mcp/gavel/pdp/internal/engine"
	"github.com/gavel-mcp/gavel/pdp/internal/reload"
	"github.com/gavel-mcp/gavel/translate"
)

const fileName = "policy.json"

// Policy is one version of a file.
type Policy struct {
	*engine.Engine
	Name, Version string
}

// nameOf gives NAME for both NAME/policy.json and NAME.json. Totals of scope "policy" are stored under it.
func nameOf(path string) string {
	name := filepath.Base(path)
	if name == fileName {
		name = filepath.Base(filepath.Dir(path))
	} else {
		name = strings.TrimSuffix(name, filepath.Ext(name))
	}
	return strings.ToValidUTF8(name, "\uFFFD")
}

func source(name, path string, logger *slog.Logger) reload.Source[Policy] {
	return reload.Source[Policy]{Kind: "policy", Name: name, Path: path, Parse: func(in io.Reader, current string) (*Policy, string, error) {
		parsed, err := translate.Parse(path, in)
		if err != nil || parsed.Version() == current {
			return nil, current, err
		}
		compiled, err := engine.New(parsed)
		if err != nil {
			return nil, "", fmt.Errorf("compiling %s: %w", path, err)
		}
		for _, warning := range parsed.Warnings() {
			logger.Warn(warning.String())
		}
		return &Policy{compiled, name, parsed.Version()}, parsed.Version(), nil
	}}
}
