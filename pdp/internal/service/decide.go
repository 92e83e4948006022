package service

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/status"

	"github.com/gavel-mcp/gavel/pdp/internal/access"
	"github.com/gavel-mcp/gavel/pdp/internal/block"
	"github.com/gavel-mcp/gavel/pdp/internal/decisionlog"
	"github.com/gavel-mcp/gavel/pdp/internal/engine"
	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

// maxName bounds the names in a request, which become keys in caches, the store and the log.
const maxName = 1024

// call is a request with its caller identified.
type call struct {
	caller
	asker         asker
	tool, session string
	arguments     engine.Arguments
	dryRun        bool
}

// Decide implements the RPC. An allow is sent only once its charges and its log line are written.
func (d *Decisions) Decide(ctx context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	start := time.Now()
	c := call{
		caller:    d.identify(askerOf(ctx), request),
		asker:     askerOf(ctx),
		tool:      request.GetTool(),
		session:   request.GetSession(),
		arguments: engine.ParseArguments(request.GetArgumentsJson(), d.MaxArguments),
		dryRun:    request.GetDryRun(),
	}
	response := c.sign(d.judge(ctx, c))
	if response.BlocksStale = d.Blocks.Stale(); c.dryRun {
		return response, nil
	}

	handle := response.GetHandle()
	if handle == "" {
		response.DecisionId = rand.Text()
	}
	entry := d.logEntry(c, response, start)
	if err := d.Log.Decided(entry); err != nil {
		if d.Logger.Error("a decision could not be logged", "tool", entry.Tool, "cause", err); handle != "" {
			d.withdraw(ctx, handle)
			response = c.sign(unavailable("Writing the decision log", err))
			entry = d.logEntry(c, response, start)
		}
	}
	d.observe(ctx, entry)
	if response.GetHandle() != "" && ctx.Err() != nil {
		// The caller has gone, so it cannot run the call.
		d.withdraw(ctx, handle)
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	return response, nil
}

// judge follows the order in docs/policy.md. The first refusal wins.
func (d *Decisions) judge(ctx context.Context, c call) *gavelv1.DecideResponse {
	if c.tool == "" || max(len(c.tool), len(c.server), len(c.grant), len(c.session)) > maxName {
		message := fmt.Sprintf("A call needs a tool's name, and no name may be longer than the limit of %d bytes.", maxName)
		return deny(gavelv1.Reason_REASON_INVALID_REQUEST, "(invalid request)", message)
	}
	if names := strings.Join([]string{c.server, c.grant, c.session}, " "); names != access.Redact(names) {
		return deny(gavelv1.Reason_REASON_INVALID_REQUEST, "(invalid request)", "A token was given where a name belongs.")
	}
	if c.reason == gavelv1.Reason_REASON_UNAUTHENTICATED {
		return deny(c.reason, "(unauthenticated)", c.message)
	}
	switch stop, err := d.Blocks.Find(block.Selector{Server: c.server, Tool: c.tool, Grant: c.grant}); {
	case err != nil:
		return unavailable("Reading the blocks from the store", err)
	case stop != nil:
		return deny(gavelv1.Reason_REASON_BLOCKED, "(blocked)", strings.TrimSuffix("An operator has blocked this call. Reason: "+stop.Reason, " Reason: "))
	case c.policy == nil:
		return deny(c.reason, "(no policy)", c.message)
	}

	// Hidden, default deny, action, invalid arguments, require and deny_if.
	verdict, err := c.policy.Judge(ctx, c.tool, c.arguments)
	if err != nil {
		d.Logger.Error("evaluating the policy failed", "tool", loggable(c.tool), "cause", err)
		return unavailable("Evaluating the policy", err)
	}
	if !verdict.Allowed {
		reason := gavelv1.Reason(gavelv1.Reason_value["REASON_"+strings.ToUpper(verdict.Reason)])
		return deny(reason, verdict.Rule, verdict.Message)
	}

	response, err := d.charge(ctx, c, verdict.Limits)
	if err != nil {
		d.Logger.Error("the counter store failed", "tool", loggable(c.tool), "cause", err)
		return unavailable("The counter store", err)
	}
	return response
}

// sign says who was judged, and by which policy.
func (c call) sign(response *gavelv1.DecideResponse) *gavelv1.DecideResponse {
	if response.Grant = access.Redact(c.grant); c.policy != nil {
		response.PolicyName, response.PolicyVersion = c.policy.Name, c.policy.Version
	}
	return response
}

func deny(reason gavelv1.Reason, rule, message string) *gavelv1.DecideResponse {
	return &gavelv1.DecideResponse{Effect: gavelv1.Effect_EFFECT_DENY, Reason: reason, Rule: rule, Message: message}
}

func unavailable(what string, cause error) *gavelv1.DecideResponse {
	message := strings.ToValidUTF8(fmt.Sprintf("%s failed: %v.", what, cause), "\uFFFD")
	return deny(gavelv1.Reason_REASON_UNAVAILABLE, "(unavailable)", message)
}

func loggable(name string) string {
	name = access.Redact(name)
	return name[:min(len(name), maxName)]
}

func (d *Decisions) logEntry(c call, response *gavelv1.DecideResponse, start time.Time) decisionlog.Decision {
	names := c.arguments.Names()
	for i, name := range names {
		names[i] = access.Redact(name)
	}
	return decisionlog.Decision{
		Header:        decisionlog.Header{ID: response.GetDecisionId(), Time: start},
		Grant:         loggable(c.grant),
		Session:       loggable(c.session),
		Server:        loggable(c.server),
		Tool:          loggable(c.tool),
		Effect:        logName(response.GetEffect().String()),
		Reason:        logName(response.GetReason().String()),
		Rule:          response.GetRule(),
		Policy:        response.GetPolicyName(),
		PolicyVersion: response.GetPolicyVersion(),
		ArgumentNames: names,
		LatencyMicros: time.Since(start).Microseconds(),
		Key:           c.asker.keyName(),
		Replica:       d.Replica,
	}
}

// observe puts in metrics and the trace what the log has.
func (d *Decisions) observe(ctx context.Context, entry decisionlog.Decision) {
	d.Metrics.Decisions.WithLabelValues(entry.Policy, entry.Effect, entry.Reason).Inc()
	d.Metrics.Latency.Observe(time.Since(entry.Time).Seconds())
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		for name, value := range map[string]string{
			"decision_id": entry.ID, "grant": entry.Grant, "server": entry.Server, "tool": entry.Tool,
			"effect": entry.Effect, "reason": entry.Reason, "rule": entry.Rule, "policy": entry.Policy,
		} {
			span.SetAttributes(attribute.String("gavel."+name, strings.ToValidUTF8(value, "")))
		}
	}
}
