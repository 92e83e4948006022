// Package replay runs a decision log against other policies, on the log's clock and with totals and
// marks of its own. It holds a bounded part of the log.
package replay

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/gavel-mcp/gavel/pdp/internal/counter"
	"github.com/gavel-mcp/gavel/pdp/internal/decisionlog"
	"github.com/gavel-mcp/gavel/pdp/internal/policyfile"
	"github.com/gavel-mcp/gavel/pdp/internal/ruling"
)

const (
	sweepEvery = 50_000
	// tolerance is how far a log's clock may step back, and so how long what has ended is kept.
	tolerance   = time.Minute
	maxPolicies = 100
)

// unpoliced has the reasons of the decisions that no policy made, and so none would change.
var unpoliced = []string{"invalid_request", "unauthenticated", "blocked", "no_policy", "unavailable"}

// Replay is one in progress.
type Replay struct {
	// policyFor takes the name of the policy that the log has for a call. It may return nil.
	policyFor func(name string) *policyfile.Policy
	queue     queue
	ledger    *ledger
	marks     markBook

	summary  Summary
	changes  table[Change]
	gaps     table[Gap]
	policies map[string]bool
}

// New returns a replay that starts with no totals and no marks.
func New(policyFor func(name string) *policyfile.Policy) *Replay {
	return &Replay{policyFor: policyFor, ledger: newLedger(), marks: markBook{}, changes: table[Change]{}, gaps: table[Gap]{}, policies: map[string]bool{}}
}

// Run reads the log to its end.
func (r *Replay) Run(ctx context.Context, log io.Reader) error {
	for line, err := range decisionlog.Stream(log) {
		if err == nil {
			err = r.take(ctx, line)
		}
		if err != nil {
			return err
		}
	}
	return r.drain(ctx)
}

func (r *Replay) take(ctx context.Context, line *decisionlog.Line) (err error) {
	switch filter := line.Filter; line.Type {
	default:
		r.summary.Damaged++
	case decisionlog.TypeLate:
	case decisionlog.TypeDecision, decisionlog.TypeOutcome:
		if line.Time.IsZero() || line.Type == decisionlog.TypeDecision && line.Effect == "" {
			r.summary.Damaged++
			return nil
		}
		r.queue.add(line)
		if line.Type == decisionlog.TypeDecision && line.Outcome != "" {
			r.queue.add(line.OutcomeLine())
		}
		for r.queue.full() && err == nil {
			err = r.apply(ctx, r.queue.take())
		}
	// These two have no time of the store's, so they keep their place in the log.
	case decisionlog.TypeReset:
		err = r.drain(ctx)
		r.ledger.resets = append(r.ledger.resets, counter.Filter{Counter: filter.Counter, Server: filter.Server, Grant: filter.Grant, Split: filter.Key})
	case decisionlog.TypeClear:
		err = r.drain(ctx)
		r.marks.remove(func(grant, name string, _ life) bool {
			return counter.MarkFilter{Grant: filter.Grant, Name: filter.Mark}.Selects(grant, name)
		})
	}
	return err
}

func (r *Replay) drain(ctx context.Context) (err error) {
	for r.queue.Len() > 0 && err == nil {
		err = r.apply(ctx, r.queue.take())
	}
	return err
}

func (r *Replay) apply(ctx context.Context, line *decisionlog.Line) error {
	if line.Type == decisionlog.TypeOutcome {
		r.ledger.settle(line.ID, ruling.ReleaseOf(ruling.OutcomeNamed(line.Outcome)))
		return nil
	}
	if r.note(line); slices.Contains(unpoliced, cmp.Or(line.ShadowReason, line.Reason)) {
		r.summary.Skipped++
		return nil
	}
	now, was := decision{effect: "deny", rule: "(no policy)"}, line.Effect
	if policy := r.policyFor(line.Policy); policy != nil {
		var err error
		if now, err = r.decide(ctx, policy, line); err != nil {
			return err
		}
		// In shadow mode every effect is allow, so it is the other answers that are compared.
		if policy.Source.Shadow() {
			was = cmp.Or(line.ShadowEffect, was)
		}
	}
	switch {
	case now.needs != "":
		r.summary.Unjudged++
		r.gaps.add(Gap{Tool: line.Tool, Needs: now.needs}, Gap{Tool: "(others)", Needs: now.needs}, line.ID)
	case now.effect == was:
		r.summary.Unchanged++
	default:
		r.summary.Changed++
		r.changes.add(Change{Tool: line.Tool, From: was, To: now.effect, Rule: cmp.Or(now.rule, line.Rule)}, Change{Tool: "(others)", From: was, To: now.effect}, line.ID)
	}
	return ctx.Err()
}

func (r *Replay) note(line *decisionlog.Line) {
	s := &r.summary
	if s.Decisions++; s.From.IsZero() || line.Time.Before(s.From) {
		s.From = line.Time
	}
	if line.Time.After(s.To) {
		s.To = line.Time
	} else if s.To.Sub(line.Time) > tolerance {
		s.Late++
	}
	if line.Policy != "" && len(r.policies) < maxPolicies {
		r.policies[line.Policy] = true
	}
	if s.Decisions%sweepEvery == 0 {
		ended := line.StoreTime().Add(-tolerance)
		r.ledger.sweep(ended)
		r.marks.remove(func(_, _ string, l life) bool { return l.maybe < ended.UnixMicro() })
	}
}
