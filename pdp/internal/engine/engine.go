// Package engine evaluates a compiled policy with OPA. It keeps no counters.
package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/gavel-mcp/gavel/translate"
)

const (
	// maxPrepared bounds the prepared queries, since callers choose the tool names.
	maxPrepared = 8192
	// timeLimit stops an evaluation that huge arguments have made slow.
	timeLimit = 4 * time.Second

	result ast.Var = "result"
)

// Engine is one policy, ready to evaluate. It is safe for concurrent use.
type Engine struct {
	policy   *translate.Policy
	compiler *ast.Compiler
	scope    *ast.QueryContext
	data     storage.Store
	hidden   ast.Body
	prepared *lru.Cache[string, ast.Body]
	// preparing is held while a query is compiled, which touches the shared compiler.
	preparing sync.Mutex
}

// New compiles the rules that all tools share. A tool's own are prepared at its first call, so
// loading stays quick for a policy of thousands of tools.
func New(policy *translate.Policy) (*Engine, error) {
	module, err := policy.Module()
	if err != nil {
		return nil, err
	}
	compiler := ast.NewCompiler()
	if compiler.Compile(map[string]*ast.Module{"policy.rego": module}); compiler.Failed() {
		return nil, compiler.Errors
	}
	prepared, err := lru.New[string, ast.Body](maxPrepared)
	if err != nil {
		return nil, err
	}
	e := &Engine{
		policy:   policy,
		compiler: compiler,
		scope:    ast.NewQueryContext().WithPackage(module.Package),
		data:     inmem.New(),
		prepared: prepared,
	}
	e.hidden, err = e.prepare(ast.MustParseBody(string(result) + " = hidden"))
	return e, err
}

func (e *Engine) prepare(query ast.Body) (ast.Body, error) {
	e.preparing.Lock()
	defer e.preparing.Unlock()
	return e.compiler.QueryCompiler().WithContext(e.scope).Compile(query)
}

// Hidden reports whether the policy hides a tool.
func (e *Engine) Hidden(ctx context.Context, tool string) (bool, error) {
	hidden, err := e.evaluate(ctx, e.hidden, ast.ObjectTerm(member("tool", ast.StringTerm(tool))))
	return err != nil || hidden.Value != ast.Boolean(false), err
}

// Judge returns the policy's verdict on a call, up to the limits that it must fit.
func (e *Engine) Judge(ctx context.Context, tool string, arguments Arguments) (Verdict, error) {
	query, ok := e.prepared.Get(tool)
	if !ok {
		var err error
		if query, err = e.prepare(e.policy.Query(tool, result)); err != nil {
			return Verdict{}, err
		}
		e.prepared.Add(tool, query)
	}
	args := member("args", arguments.value)
	if arguments.value == nil {
		args = member("args_error", ast.StringTerm(arguments.problem))
	}
	decision, err := e.evaluate(ctx, query, ast.ObjectTerm(member("tool", ast.StringTerm(tool)), args))
	if err != nil {
		return Verdict{}, err
	}
	return readVerdict(decision)
}

func member(name string, value *ast.Term) [2]*ast.Term { return ast.Item(ast.StringTerm(name), value) }

var errTooSlow = fmt.Errorf("it ran past the limit of %s; send smaller arguments", timeLimit)

func (e *Engine) evaluate(ctx context.Context, query ast.Body, input *ast.Term) (*ast.Term, error) {
	ctx, release := context.WithTimeoutCause(ctx, timeLimit, errTooSlow)
	defer release()
	cancel := topdown.NewCancel()
	defer context.AfterFunc(ctx, cancel.Cancel)()

	var answers topdown.QueryResultSet
	err := storage.Txn(ctx, e.data, storage.TransactionParams{}, func(txn storage.Transaction) (err error) {
		answers, err = topdown.NewQuery(query).
			WithCompiler(e.compiler).
			WithStore(e.data).
			WithTransaction(txn).
			WithInput(input).
			WithCancel(cancel).
			// Otherwise a built-in that fails is merely undefined, and its rule is skipped.
			WithStrictBuiltinErrors(true).
			Run(ctx)
		return err
	})
	switch {
	case topdown.IsCancel(err):
		return nil, context.Cause(ctx)
	case err != nil:
		return nil, err
	case len(answers) != 1:
		return nil, errors.New("it gave no single answer")
	}
	return answers[0][result], nil
}
