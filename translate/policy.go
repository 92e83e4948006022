package translate

import (
	"crypto/sha256"
	"encoding/hex"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/gavel-mcp/gavel/translate/internal/emit"
	"github.com/gavel-mcp/gavel/translate/internal/lint"
	"github.com/gavel-mcp/gavel/translate/internal/model"
	"github.com/gavel-mcp/gavel/translate/internal/parse"
	"github.com/gavel-mcp/gavel/translate/internal/syntax"
)

const maxFileSize = 16 << 20

// Policy is a valid policy. It is safe for concurrent use.
type Policy struct {
	model    *model.Policy
	version  string
	warnings []Problem
}

// Parse reads and validates a policy; filename is used only in messages. If the policy is not
// valid, the error is an [*InvalidError].
func Parse(filename string, r io.Reader) (*Policy, error) {
	file, err := io.ReadAll(io.LimitReader(r, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(file) > maxFileSize {
		return nil, &InvalidError{[]Problem{{filename, 1, 1, "the policy is larger than the limit of 16 MiB"}}}
	}
	text, err := syntax.Decode(file)
	if err != nil {
		return nil, err
	}

	var errs, warnings syntax.Findings
	var parsed *model.Policy
	if root := syntax.Read(text, &errs); root != nil {
		parsed = parse.Policy(root, &errs)
	}
	if len(errs) > 0 {
		return nil, &InvalidError{problems(filename, text, errs)}
	}
	lint.Check(parsed, &warnings)

	hash := sha256.New()
	if err := json.MarshalWrite(hash, parsed, json.Deterministic(true)); err != nil {
		return nil, err
	}
	return &Policy{parsed, hex.EncodeToString(hash.Sum(nil)[:8]), problems(filename, text, warnings)}, nil
}

func problems(filename string, text []byte, found syntax.Findings) []Problem {
	found.Locate(text)
	list := make([]Problem, len(found))
	for i, finding := range found {
		list[i] = Problem{filename, finding.Line, finding.Column, finding.Message}
	}
	return list
}

// Version is a hash of the rules. Comments, spacing, descriptions and the order of fields do not change it.
func (p *Policy) Version() string { return p.version }

// Warnings names the rules that are valid but probably not what their author meant.
func (p *Policy) Warnings() []Problem { return p.warnings }

// Rego returns the policy and the library as one file, for people and for stock OPA. Given the input
// {"tool": NAME, "args": {...}}, data.gavel.decision is the verdict before limits are counted.
func (p *Policy) Rego() ([]byte, error) { return emit.Source(p.model, p.version) }

// Module returns the rules of [Policy.Rego] that all tools share. With [Policy.Query], it lets an
// evaluator compile a tool's rules only when the tool is first called.
func (p *Policy) Module() (*ast.Module, error) { return emit.Module(p.model) }

// Query returns a query, in the package of [Policy.Module], that binds result to what
// data.gavel.decision is for a call of tool.
func (p *Policy) Query(tool string, result ast.Var) ast.Body {
	return emit.Query(p.model.Tools[tool], result)
}
