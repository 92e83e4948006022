package engine

import (
	"context"
	"time"

	"github.com/open-policy-agent/opa/v1/topdown"
)

// overruns has a token for each evaluation that is still running although its call has been answered.
var overruns = make(chan struct{}, 8)

// idle takes a job to a goroutine that has just finished one. OPA needs a deep stack, and growing a new
// one takes a quarter of an evaluation's time.
var idle = make(chan func())

const idleTime = 100 * time.Millisecond

func work(job func()) {
	for timer := time.NewTimer(idleTime); ; {
		job()
		timer.Reset(idleTime)
		select {
		case job = <-idle:
		case <-timer.C:
			return
		}
	}
}

type evaluation = func() (topdown.QueryResultSet, error)

// withinTime returns when ctx ends, even from a built-in that cannot be stopped, such as regex.match on
// a huge string. With too many left running it waits, so that such calls cannot pile up work.
func withinTime(ctx context.Context, run evaluation) evaluation {
	return func() (topdown.QueryResultSet, error) {
		var answers topdown.QueryResultSet
		var err error
		done := make(chan struct{})
		job := func() {
			defer close(done)
			answers, err = run()
		}
		select {
		case idle <- job:
		default:
			go work(job)
		}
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
