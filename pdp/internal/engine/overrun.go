package engine

import (
	"context"

	"github.com/open-policy-agent/opa/v1/topdown"
)

// overruns has a token for each evaluation that is still running although its call has been answered.
var overruns = make(chan struct{}, 8)

type evaluation = func() (topdown.QueryResultSet, error)

// withinTime returns when ctx ends, even from a built-in that cannot be stopped, such as regex.match on
// a huge string. With too many left running it waits, so that such calls cannot pile up work.
func withinTime(ctx context.Context, run evaluation) evaluation {
	return func() (topdown.QueryResultSet, error) {
		var answers topdown.QueryResultSet
		var err error
		done := make(chan struct{})
		go func() {
			defer close(done)
			answers, err = run()
		}()
		select {
		case <-done:
			return answers, err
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
