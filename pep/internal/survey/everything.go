package survey

import (
	"context"

	"google.golang.org/grpc"

	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

// Everything stands in for the decision service of a proxy that is only asked for lists. It shows every tool.
type Everything struct{ gavelv1.DecisionServiceClient }

// FilterTools implements the RPC.
func (Everything) FilterTools(_ context.Context, request *gavelv1.FilterToolsRequest, _ ...grpc.CallOption) (*gavelv1.FilterToolsResponse, error) {
	return &gavelv1.FilterToolsResponse{Tools: request.GetTools()}, nil
}

// WatchPolicy implements the RPC. Nothing ever changes.
func (Everything) WatchPolicy(ctx context.Context, _ *gavelv1.WatchPolicyRequest, _ ...grpc.CallOption) (grpc.ServerStreamingClient[gavelv1.WatchPolicyResponse], error) {
	<-ctx.Done()
	return nil, ctx.Err()
}
