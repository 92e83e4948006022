package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/go-json-experiment/json"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gavel-mcp/gavel/pdp/internal/counter"
	"github.com/gavel-mcp/gavel/pdp/internal/decisionlog"
	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

const (
	defaultDecisions = 50
	maxDecisions     = 100_000
)

// Admin is the AdminService.
type Admin struct {
	gavelv1.UnimplementedAdminServiceServer
	Store counter.Store
	// LogDir holds the decision log. It is empty if the log goes elsewhere.
	LogDir string
}

func filterOf(f *gavelv1.CounterFilter) counter.Filter {
	return counter.Filter{Counter: f.GetCounter(), Server: f.GetServer(), Grant: f.GetGrant()}
}

func storeFailure(err error) error {
	return status.Errorf(codes.Unavailable, "the counter store failed: %v", err)
}

// ListCounters implements the RPC.
func (a *Admin) ListCounters(ctx context.Context, request *gavelv1.ListCountersRequest) (*gavelv1.ListCountersResponse, error) {
	entries, err := a.Store.List(ctx, filterOf(request.GetFilter()))
	if err != nil {
		return nil, storeFailure(err)
	}
	response := &gavelv1.ListCountersResponse{}
	for _, e := range entries {
		response.Counters = append(response.Counters, &gavelv1.Counter{
			Counter:  e.Counter,
			Scope:    e.Scope,
			Window:   string(e.Window),
			Policy:   e.Policy,
			Server:   e.Server,
			Grant:    e.Grant,
			Session:  e.Session,
			Total:    e.Amount.String(),
			Max:      e.Max.String(),
			ResetsAt: timestamppb.New(e.Ends),
		})
	}
	return response, nil
}

// ResetCounters implements the RPC.
func (a *Admin) ResetCounters(ctx context.Context, request *gavelv1.ResetCountersRequest) (*gavelv1.ResetCountersResponse, error) {
	filter := filterOf(request.GetFilter())
	if (filter == counter.Filter{}) != request.GetAll() {
		return nil, status.Error(codes.InvalidArgument, `say what to reset: a counter, a server or a grant, or else "all"`)
	}
	count, err := a.Store.Reset(ctx, filter)
	if err != nil {
		return nil, storeFailure(err)
	}
	return &gavelv1.ResetCountersResponse{Count: count}, nil
}

// ListDecisions implements the RPC.
func (a *Admin) ListDecisions(_ context.Context, request *gavelv1.ListDecisionsRequest) (*gavelv1.ListDecisionsResponse, error) {
	switch {
	case a.LogDir == "":
		return nil, status.Error(codes.FailedPrecondition, "this service does not keep its decision log in the state folder")
	case request.GetLimit() > maxDecisions:
		return nil, status.Errorf(codes.InvalidArgument, "at most %d decisions can be listed at once", maxDecisions)
	case !slices.Contains([]string{"", "allow", "deny", "limit"}, request.GetEffect()):
		return nil, status.Errorf(codes.InvalidArgument, "unknown effect %q; use allow, deny or limit", request.GetEffect())
	}
	wants := func(wanted, got string) bool { return wanted == "" || wanted == got }
	decisions, damaged, err := decisionlog.Newest(a.LogDir, int(cmp.Or(request.GetLimit(), defaultDecisions)), func(d decisionlog.Decision) bool {
		return wants(request.GetServer(), d.Server) && wants(request.GetGrant(), d.Grant) &&
			wants(request.GetTool(), d.Tool) && wants(request.GetEffect(), d.Effect)
	})
	if err != nil {
		return nil, status.Errorf(codes.Unavailable, "reading the decision log failed: %v", err)
	}
	response := &gavelv1.ListDecisionsResponse{UnreadableLines: uint32(damaged)}
	for _, decision := range decisions {
		entry, err := json.Marshal(decision)
		if err != nil {
			return nil, status.Errorf(codes.Internal, "encoding a decision failed: %v", err)
		}
		response.EntriesJson = append(response.EntriesJson, string(entry))
	}
	return response, nil
}
