package engine

import (
	"strconv"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Call is what a policy is asked about. For a list of tools, it has only a server, a tool, its digest and a grant.
type Call struct {
	Server, Tool, Grant, Session string
	Arguments                    Arguments
	Labels, Context              map[string]string
	Marks                        []string
	// Digest is that of the tool's definition, or "".
	Digest string
	Time   time.Time
}

func member(name string, value *ast.Term) [2]*ast.Term { return ast.Item(ast.StringTerm(name), value) }

// input has more than the tool, its digest and its arguments only if it is to be whole, as a policy's own Rego needs it.
func (c Call) input(whole bool) *ast.Term {
	args := member("args", c.Arguments.value)
	if c.Arguments.value == nil {
		args = member("args_error", ast.StringTerm(c.Arguments.problem))
	}
	tool, digest := member("tool", ast.StringTerm(c.Tool)), member("definition_digest", ast.StringTerm(c.Digest))
	if !whole {
		return ast.ObjectTerm(tool, digest, args)
	}
	marks := make([]*ast.Term, len(c.Marks))
	for i, name := range c.Marks {
		marks[i] = ast.StringTerm(name)
	}
	return ast.ObjectTerm(tool, digest, args,
		member("server", ast.StringTerm(c.Server)),
		member("grant", ast.ObjectTerm(member("name", ast.StringTerm(c.Grant)), member("labels", stringsTerm(c.Labels)))),
		member("session", ast.StringTerm(c.Session)),
		member("marks", ast.ArrayTerm(marks...)),
		member("time_ns", ast.NewTerm(ast.Number(strconv.FormatInt(c.Time.UnixNano(), 10)))),
		member("context", stringsTerm(c.Context)),
	)
}

func stringsTerm(texts map[string]string) *ast.Term {
	members := make([][2]*ast.Term, 0, len(texts))
	for name, text := range texts {
		members = append(members, member(name, ast.StringTerm(text)))
	}
	return ast.ObjectTerm(members...)
}
