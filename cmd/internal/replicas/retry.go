package replicas

import (
	"context"
	"regexp"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

const (
	maxAttempts = 4
	// A smaller request that gets RESOURCE_EXHAUSTED has met an overloaded replica, not the limit on size.
	neverTooLarge = 4 << 20
	// avoidSilent lasts until a ping has found out a replica that has frozen.
	avoidSilent  = pingEvery + pingTime
	avoidFailing = 2 * time.Second
)

var (
	// once has the RPCs of which a repeat could undo what came between. A Decide that is repeated may
	// be charged twice, which never lets a limit be exceeded.
	once = []string{gavelv1.AdminService_ResetCounters_FullMethodName, gavelv1.AdminService_Unblock_FullMethodName, gavelv1.AdminService_ClearMarks_FullMethodName, gavelv1.AdminService_AnswerApproval_FullMethodName}
	// slow has those that may need all their time.
	slow = []string{gavelv1.AdminService_ListCounters_FullMethodName, gavelv1.AdminService_ListDecisions_FullMethodName, gavelv1.AdminService_ListMarks_FullMethodName}

	// hungUp matches all that a client sees of a service that wants TLS, or another certificate.
	hungUp = regexp.MustCompile(`server preface|write: (broken pipe|connection reset)`)
)

// retrier takes a call on to another replica.
type retrier struct {
	// several is false if there is certainly no other.
	several bool
	avoided avoided
	lanes   lanes
}

func (r *retrier) stream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	if ctx.Value(journeyKey{}) == nil {
		ctx = context.WithValue(ctx, journeyKey{}, &journey{avoided: &r.avoided})
	}
	return open(ctx, desc, conn, method, options...)
}

func (r *retrier) unary(ctx context.Context, method string, request, response any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	j := &journey{avoided: &r.avoided}
	ctx = context.WithValue(ctx, journeyKey{}, j)
	final := !r.several || slices.Contains(once, method)
	impatient := !slices.Contains(slow, method)
	call, _ := request.(*gavelv1.DecideRequest)
	decision, _ := response.(*gavelv1.DecideResponse)
	streamed := false
	if call != nil {
		streamed = r.lanes.deciding.Add(1) > 1 && fitsALane(ctx, call)
		defer r.lanes.deciding.Add(-1)
	}
	for attempt := 1; ; attempt++ {
		trying, cancel := ctx, func() {}
		if deadline, ok := ctx.Deadline(); ok && impatient && !final {
			trying, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		}
		picks := len(j.tried)
		var err error
		if streamed {
			err = r.lanes.decide(trying, conn, j, call, decision)
		}
		if !streamed || status.Code(err) == codes.Unimplemented { // A replica may be older than DecideStream.
			err = invoke(trying, method, request, response, conn, options...)
		}
		streamed = false
		cancel()
		avoidLast := func(span time.Duration) {
			if len(j.tried) > picks {
				r.avoided.add(j.tried[len(j.tried)-1], span)
			}
		}

		switch code := status.Code(err); {
		case final || ctx.Err() != nil:
			return explain(err)
		case code == codes.DeadlineExceeded && impatient:
			avoidLast(avoidSilent)
			impatient = false
		case code == codes.Unavailable && len(j.tried) > picks, code == codes.ResourceExhausted && j.untried && call != nil && proto.Size(call) < neverTooLarge:
			avoidLast(avoidFailing)
		case err == nil && (isUnavailable(decision) && j.untried || decision.GetBlocksStale() && len(decision.GetLimits())+len(decision.GetMarks())+len(decision.GetApprovalId()) == 0 && j.promising):
			// Only this replica's way to the store may be broken. One more opinion settles that.
			avoidLast(avoidFailing)
			if second := new(gavelv1.DecideResponse); invoke(ctx, method, request, second, conn, options...) == nil && !isUnavailable(second) {
				proto.Reset(decision)
				proto.Merge(decision, second)
			}
			return nil
		default:
			return explain(err)
		}
		final = final || attempt+1 == maxAttempts
	}
}

func isUnavailable(decision *gavelv1.DecideResponse) bool {
	return decision.GetReason() == gavelv1.Reason_REASON_UNAVAILABLE
}

func explain(err error) error {
	if message := status.Convert(err).Message(); status.Code(err) == codes.Unavailable && hungUp.MatchString(message) {
		return status.Error(codes.Unavailable, message+" (the service hung up; if it has TLS, it needs --pdp-ca, and perhaps a client certificate in --pdp-cert)")
	}
	return err
}
