package service

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gavel-mcp/gavel/pdp/internal/counter"
	"github.com/gavel-mcp/gavel/pdp/internal/decisionlog"
	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

// allowedCall is what a handle stands for.
type allowedCall struct {
	decisionID string
	charges    []madeCharge
}

// refunds returns the charges that an outcome releases.
func (c allowedCall) refunds(outcome gavelv1.Outcome) []counter.Refund {
	failed := outcome == gavelv1.Outcome_OUTCOME_TOOL_ERROR || outcome == gavelv1.Outcome_OUTCOME_PROTOCOL_ERROR
	var refunds []counter.Refund
	for _, charge := range c.charges {
		if outcome == gavelv1.Outcome_OUTCOME_NOT_DELIVERED || failed && charge.refundFailed {
			refunds = append(refunds, charge.Refund)
		}
	}
	return refunds
}

type ending struct {
	allowedCall
	report *gavelv1.CallReport
}

// Report implements the RPC.
func (d *Decisions) Report(ctx context.Context, request *gavelv1.ReportRequest) (*gavelv1.ReportResponse, error) {
	for i, report := range request.GetReports() {
		if _, known := gavelv1.Outcome_name[int32(report.GetOutcome())]; !known || report.GetOutcome() == gavelv1.Outcome_OUTCOME_UNSPECIFIED {
			return nil, status.Errorf(codes.InvalidArgument, "reports[%d] needs an outcome; no report was taken", i)
		}
	}
	response := &gavelv1.ReportResponse{}
	var endings []ending
	for _, report := range request.GetReports() {
		// Of several reports on one handle, only the one that removes it counts.
		if call, ok := d.unreported.Peek(report.GetHandle()); ok && d.unreported.Remove(report.GetHandle()) {
			endings = append(endings, ending{call, report})
			response.Accepted++
		}
	}
	if len(endings) > 0 {
		d.settle(ctx, endings)
	}
	return response, nil
}

// settle gives back what the endings release, and logs them.
func (d *Decisions) settle(ctx context.Context, endings []ending) {
	var refunds []counter.Refund
	outcomes := make([]decisionlog.Outcome, len(endings))
	for i, e := range endings {
		released := e.refunds(e.report.GetOutcome())
		refunds = append(refunds, released...)
		outcomes[i] = decisionlog.Outcome{
			Header: decisionlog.Header{ID: e.decisionID, Time: time.Now()},
			Ending: decisionlog.Ending{
				Outcome:        logName(e.report.GetOutcome().String()),
				DurationMicros: e.report.GetDuration().AsDuration().Microseconds(),
				Refunded:       len(released) > 0,
			},
		}
	}
	if !d.giveBack(ctx, refunds) {
		for i := range outcomes {
			outcomes[i].Refunded = false
		}
	}
	if err := d.Log.Ended(outcomes); err != nil {
		d.Logger.Error("outcomes could not be logged", "count", len(outcomes), "cause", err)
	}
}

// giveBack tries once. A commit that reported failure may still have happened, and a second
// refund would let a limit be exceeded.
func (d *Decisions) giveBack(ctx context.Context, refunds []counter.Refund) bool {
	if len(refunds) == 0 {
		return true
	}
	err := d.Store.Refund(context.WithoutCancel(ctx), refunds)
	if err != nil {
		d.Logger.Error("charges could not be given back, and stay counted", "count", len(refunds), "cause", err)
	}
	return err == nil
}
