package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gavel-mcp/gavel/pdp/internal/counter"
	"github.com/gavel-mcp/gavel/pdp/internal/engine"
	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

// charge decides a call that only its limits can still refuse.
func (d *Decisions) charge(ctx context.Context, c call, limits []engine.Limit) (*gavelv1.DecideResponse, error) {
	response := &gavelv1.DecideResponse{Effect: gavelv1.Effect_EFFECT_ALLOW, Reason: gavelv1.Reason_REASON_ALLOWED}
	if !c.dryRun {
		response.Handle = c.asker.newHandle(len(limits) > 0)
		response.DecisionId = c.asker.decisionID(response.GetHandle())
	}
	if len(limits) == 0 {
		return response, nil
	}
	charges := make([]counter.Charge, len(limits))
	for i, limit := range limits {
		owner, known := counter.Owner{Policy: c.policy.Name, Server: c.server, Grant: c.grant, Session: c.session}.Within(limit.Scope)
		if !known {
			return nil, fmt.Errorf("%q is not a scope", limit.Scope)
		}
		key := counter.Key{Counter: limit.Counter, Scope: limit.Scope, Window: limit.Window, Owner: owner}
		charges[i] = counter.Charge{Key: key, Amount: limit.Amount, Max: limit.Max, RefundFailed: limit.RefundFailed}
	}
	result, err := d.Totals.Charge(ctx, charges, response.GetDecisionId())
	if err != nil {
		return nil, err
	}

	for i, limit := range limits {
		total := result.Totals[i]
		response.Limits = append(response.Limits, &gavelv1.LimitStatus{
			Rule:      limit.Rule,
			Counter:   limit.Counter,
			Scope:     limit.Scope,
			Window:    string(limit.Window),
			Max:       limit.Max.String(),
			Remaining: max(0, limit.Max-total.Amount).String(),
			ResetsAt:  timestamppb.New(total.Ends),
		})
	}
	if !result.Fits {
		refuseOverLimit(response, limits, charges, result)
	}
	return response, nil
}

// refuseOverLimit names the first limit that the call does not fit. The advice on retrying
// covers all of them, so that following it works.
func refuseOverLimit(response *gavelv1.DecideResponse, limits []engine.Limit, charges []counter.Charge, result counter.Result) {
	response.Effect, response.Reason, response.Handle = gavelv1.Effect_EFFECT_LIMIT, gavelv1.Reason_REASON_LIMIT_REACHED, ""
	var wait time.Duration
	for i, limit := range limits {
		if charges[i].Fits(result.Totals[i].Amount) {
			continue
		}
		if response.GetRule() == "" {
			response.Rule = limit.Rule
			response.Message = cmp.Or(limit.OnDeny, fmt.Sprintf("The limit %q allows %s per %s, and has %s left.",
				limit.Counter, limit.Max, limit.Window.Phrase(), response.GetLimits()[i].GetRemaining()))
		}
		wait = max(wait, result.Totals[i].Ends.Sub(result.Now))
	}
	never := slices.IndexFunc(charges, func(charge counter.Charge) bool { return !charge.Fits(0) })
	if never < 0 {
		response.RetryAfter = durationpb.New(wait)
		return
	}
	response.Reason = gavelv1.Reason_REASON_NEVER_FITS
	response.Message += fmt.Sprintf(" This call can never fit: its amount alone is over the %s that %q allows.", charges[never].Max, charges[never].Counter)
}
