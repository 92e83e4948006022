package engine

import (
	"context"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/gavel-mcp/gavel/pdp/internal/workers"
)

// overruns has a token for each evaluation that is still running although its call has been answered.
var overruns = make(chan struct{}, 8)

type evaluation = func() (*ast.Term, error)

// withinTime returns when ctx ends, even from a built-in that cannot be stopped, such as regex.match on
// a huge string. With too many left running it waits, so that such calls cannot pile up work.
func withinTime(ctx context.Context, run evaluation) evaluation {
	return func() (*ast.Term, error) {
		var answer *ast.Term
		var err error
		done := make(chan struct{})
		workers.Go(func() {
			defer close(done)
			answer, err = run()
		})
		select {
		case <-done:
			return answer, err
		case <-ctx.Done():
		}
		select {
		case <-done:
		case overruns <- struct{}{}:
			go func() { <-done; <-overruns }()
		}
		return nil, context.Cause(ctx)
	}
}
