package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/tester"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// RegoTest is the result of one.
type RegoTest struct {
	*tester.Result
	// Stuck is the furthest of its statements that did not hold, if there is one.
	Stuck string
}

// proctor is a tracer for tests that run one at a time.
type proctor struct {
	fired   func(file string, line int)
	running *ast.Rule
	// furthest is the index of the statement that is in stuck, for the running test.
	furthest int
	stuck    map[string]string
}

func (*proctor) Enabled() bool { return true }

func (*proctor) Config() topdown.TraceConfig { return topdown.TraceConfig{} }

func (p *proctor) TraceEvent(event topdown.Event) {
	switch node := event.Node.(type) {
	case *ast.Rule:
		if event.Op == topdown.EnterOp && strings.HasPrefix(node.Head.Ref()[0].String(), tester.TestPrefix) {
			p.running, p.furthest = node, 0
		} else if event.Op == topdown.ExitOp {
			p.fired(node.Location.File, node.Location.Row)
		}
	case *ast.Expr:
		if event.Op == topdown.FailOp && p.running != nil && node.Location != nil {
			if index := slices.Index(p.running.Body, node); index >= p.furthest {
				p.furthest = index
				p.stuck[p.running.Location.String()] = fmt.Sprintf("line %d does not hold: %s%s", node.Location.Row, source(node.Location), where(node, event))
			}
		}
	}
}

// RunRegoTests runs OPA's tester on tests, with the policy and any Rego of its own. As in a decision,
// a built-in's error is a failure. fired is told of each rule that gives a value.
func (e *Engine) RunRegoTests(ctx context.Context, tests map[string]*ast.Module, fired func(file string, line int)) (results []RegoTest, err error) {
	modules, compiler := maps.Clone(tests), ast.NewCompiler().WithEnablePrintStatements(true)
	if e.own != nil {
		maps.Copy(modules, e.own.Modules)
		compiler = compiler.WithCapabilities(e.own.Capabilities)
	}
	// Unlike Module, the printed policy has the tools, so a test can ask for data.gavel.decision.
	printed, err := e.Source.Rego()
	if err == nil {
		modules[""], err = ast.ParseModule("", string(printed))
	}
	if err != nil {
		return nil, err
	}
	p := &proctor{fired: fired, stuck: map[string]string{}}
	runner := tester.NewRunner().SetCompiler(compiler).SetModules(modules).SetStore(e.data).
		SetParallel(1).SetCoverageQueryTracer(p).CapturePrintOutput(true).RaiseBuiltinErrors(true)
	err = storage.Txn(ctx, e.data, storage.TransactionParams{}, func(txn storage.Transaction) error {
		stream, err := runner.RunTests(ctx, txn)
		if err != nil {
			return err
		}
		for result := range stream {
			results = append(results, RegoTest{Result: result})
		}
		return nil
	})
	for i, result := range results {
		results[i].Stuck = p.stuck[result.Location.String()]
	}
	return results, err
}
