package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/status"

	"github.com/gavel-mcp/gavel/pdp/internal/counter"
	"github.com/gavel-mcp/gavel/pdp/internal/decisionlog"
	"github.com/gavel-mcp/gavel/pdp/internal/engine"
	"github.com/gavel-mcp/gavel/pdp/internal/policyfile"
	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

// maxName bounds the names in a request, which become keys in caches, the store and the log.
const maxName = 1024

// call is a request with its defaults filled in.
type call struct {
	counter.Owner
	tool      string
	arguments engine.Arguments
	dryRun    bool
}

// Decide implements the RPC. An allow is sent only once its charges and its log line are written.
func (d *Decisions) Decide(ctx context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	start := time.Now()
	c := call{
		Owner: counter.Owner{
			Server:  cmp.Or(request.GetServer(), "default"),
			Grant:   cmp.Or(request.GetGrant(), "local"),
			Session: request.GetSession(),
		},
		tool:      request.GetTool(),
		arguments: engine.ParseArguments(request.GetArgumentsJson(), d.MaxArguments),
		dryRun:    request.GetDryRun(),
	}
	policy, version := d.Policy(), ""
	if policy != nil {
		c.Policy, version = policy.Name, policy.Version
	}

	response, made := d.judge(ctx, policy, c)
	response.PolicyName, response.PolicyVersion = c.Policy, version
	if c.dryRun {
		return response, nil
	}

	response.DecisionId = rand.Text()
	entry := logEntry(c, response)
	entry.Time, entry.LatencyMicros = start, time.Since(start).Microseconds()
	logErr := d.Log.Decided(entry)
	if logErr != nil {
		d.Logger.Error("a decision could not be logged", "tool", entry.Tool, "cause", logErr)
	}
	if response.GetEffect() != gavelv1.Effect_EFFECT_ALLOW {
		return response, nil
	}

	allowed := allowedCall{response.GetDecisionId(), made}
	switch {
	case logErr != nil:
		d.giveBack(ctx, allowed.refunds(gavelv1.Outcome_OUTCOME_NOT_DELIVERED))
		refusal := unavailable("Writing the decision log", logErr)
		refusal.PolicyName, refusal.PolicyVersion = c.Policy, version
		return refusal, nil
	case ctx.Err() != nil:
		// The caller has gone, so it cannot run the call.
		d.settle(ctx, []ending{{allowed, &gavelv1.CallReport{Outcome: gavelv1.Outcome_OUTCOME_NOT_DELIVERED}}})
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	response.Handle = rand.Text()
	d.unreported.Add(response.GetHandle(), allowed)
	return response, nil
}

// judge follows the order in docs/policy.md. The first refusal wins.
func (d *Decisions) judge(ctx context.Context, policy *policyfile.Policy, c call) (*gavelv1.DecideResponse, []madeCharge) {
	if c.tool == "" || max(len(c.tool), len(c.Server), len(c.Grant), len(c.Session)) > maxName {
		message := fmt.Sprintf("A call needs a tool's name, and no name may be longer than the limit of %d bytes.", maxName)
		return deny(gavelv1.Reason_REASON_INVALID_REQUEST, "(invalid request)", message), nil
	}
	if policy == nil {
		return deny(gavelv1.Reason_REASON_NO_POLICY, "(no policy)", "No policy is loaded."), nil
	}

	// Hidden, default deny, action, invalid arguments, require and deny_if.
	verdict, err := policy.Judge(ctx, c.tool, c.arguments)
	if err != nil {
		d.Logger.Error("evaluating the policy failed", "tool", c.tool, "cause", err)
		return unavailable("Evaluating the policy", err), nil
	}
	if !verdict.Allowed {
		reason := gavelv1.Reason(gavelv1.Reason_value["REASON_"+strings.ToUpper(verdict.Reason)])
		return deny(reason, verdict.Rule, verdict.Message), nil
	}

	response, made, err := d.charge(ctx, c, verdict.Limits)
	if err != nil {
		d.Logger.Error("the counter store failed", "tool", c.tool, "cause", err)
		return unavailable("The counter store", err), nil
	}
	return response, made
}

func deny(reason gavelv1.Reason, rule, message string) *gavelv1.DecideResponse {
	return &gavelv1.DecideResponse{Effect: gavelv1.Effect_EFFECT_DENY, Reason: reason, Rule: rule, Message: message}
}

func unavailable(what string, cause error) *gavelv1.DecideResponse {
	message := strings.ToValidUTF8(fmt.Sprintf("%s failed: %v.", what, cause), "\uFFFD")
	return deny(gavelv1.Reason_REASON_UNAVAILABLE, "(unavailable)", message)
}

func logEntry(c call, response *gavelv1.DecideResponse) decisionlog.Decision {
	clip := func(name string) string { return name[:min(len(name), maxName)] }
	return decisionlog.Decision{
		Header:        decisionlog.Header{ID: response.GetDecisionId()},
		Grant:         clip(c.Grant),
		Session:       clip(c.Session),
		Server:        clip(c.Server),
		Tool:          clip(c.tool),
		Effect:        logName(response.GetEffect().String()),
		Reason:        logName(response.GetReason().String()),
		Rule:          response.GetRule(),
		Policy:        response.GetPolicyName(),
		PolicyVersion: response.GetPolicyVersion(),
		ArgumentNames: c.arguments.Names(),
	}
}
