package ruling

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gavel-mcp/gavel/pdp/internal/approval"
	"github.com/gavel-mcp/gavel/pdp/internal/counter"
	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

// ErrTooLarge is what [Terms.Ask] returns in place of asking about huge arguments.
var ErrTooLarge = fmt.Errorf("its arguments are larger than the limit of %d bytes for that", approval.MaxArguments)

// seekApproval is the last step of the order. Nobody is asked about a call that a limit refuses, but
// a call that has waited hears first what became of its request.
func (r *Ruling) seekApproval(ctx context.Context, store counter.Store, bill counter.Bill) (settled bool) {
	if !r.terms.Awaited {
		if settled := r.count(ctx, store, bill, func() string { return "" }); !settled || r.Effect != gavelv1.Effect_EFFECT_ALLOW {
			return settled
		}
	}
	if r.verdict.Reason != "" && !r.verdict.NeedsApproval() {
		return r.refuseAsTold()
	}
	var err error
	if r.terms.Ask != nil {
		r.Request, err = r.terms.Ask(r.verdict.Rule, validText(r.verdict.Message))
	}
	switch state := r.Request.State; {
	case errors.Is(err, approval.ErrTooMany), errors.Is(err, ErrTooLarge):
		r.withhold(gavelv1.Reason_REASON_APPROVAL_NOT_ASKED, fmt.Sprintf("This call needs a person's approval, and nobody was asked: %v.", err))
	case err != nil:
		return r.fail("The store of approvals", err)
	case state == approval.Approved:
		bill.Approval = r.Request.ID
		settled = r.count(ctx, store, bill, r.terms.Receipt)
		r.ApprovalId = r.Request.ID
		return settled
	case state == approval.Rejected:
		r.withhold(gavelv1.Reason_REASON_APPROVAL_REJECTED, strings.TrimSuffix("A person has rejected this call. Reason: "+r.Request.Reason, " Reason: "))
	case state == approval.Used:
		r.withhold(gavelv1.Reason_REASON_APPROVAL_USED, "An identical call has used the approval, so this one did not run. Repeat it only if it is meant to run twice.")
	case state != approval.Pending && r.terms.Awaited:
		r.withhold(gavelv1.Reason_REASON_APPROVAL_EXPIRED, "The request to approve this call has expired or been withdrawn. Repeat the call to ask again.")
	default:
		r.withhold(gavelv1.Reason_REASON_APPROVAL_REQUIRED, r.verdict.Message)
		if r.Effect = gavelv1.Effect_EFFECT_APPROVAL; r.Request.ID != "" {
			r.ApprovalExpiresAt = timestamppb.New(r.Request.Expires)
		}
	}
	return true
}

// withhold keeps the limits that the call was measured against.
func (r *Ruling) withhold(reason gavelv1.Reason, message string) {
	r.Effect, r.Reason, r.Message, r.Marks = gavelv1.Effect_EFFECT_DENY, reason, validText(message), nil
	if r.Rule, r.ApprovalId = r.verdict.Rule, r.Request.ID; r.Rule == "" {
		r.Rule = "(approval)"
	}
}
