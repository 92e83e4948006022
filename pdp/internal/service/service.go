// Package service implements gavel.v1.DecisionService and gavel.v1.AdminService.
package service

import (
	"context"
	"log/slog"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gavel-mcp/gavel/pdp/internal/counter"
	"github.com/gavel-mcp/gavel/pdp/internal/decisionlog"
	"github.com/gavel-mcp/gavel/pdp/internal/policyfile"
	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

// maxUnreported bounds the allowed calls that await a report. The oldest simply stay charged.
const maxUnreported = 1 << 15

// Config is what a decision service works with.
type Config struct {
	// Policy returns the policy in force, or nil if there is none.
	Policy       func() *policyfile.Policy
	Store        counter.Store
	Log          *decisionlog.Log
	Logger       *slog.Logger
	MaxArguments int
}

// Decisions is the DecisionService.
type Decisions struct {
	gavelv1.UnimplementedDecisionServiceServer
	Config
	unreported *lru.Cache[string, allowedCall]
}

// NewDecisions returns the DecisionService.
func NewDecisions(config Config) *Decisions {
	unreported, _ := lru.New[string, allowedCall](maxUnreported) // Fails only for a size below 1.
	return &Decisions{Config: config, unreported: unreported}
}

var errNoPolicy = status.Error(codes.FailedPrecondition, "no policy is loaded")

// FilterTools implements the RPC.
func (d *Decisions) FilterTools(ctx context.Context, request *gavelv1.FilterToolsRequest) (*gavelv1.FilterToolsResponse, error) {
	policy := d.Policy()
	if policy == nil {
		return nil, errNoPolicy
	}
	response := &gavelv1.FilterToolsResponse{PolicyName: policy.Name, PolicyVersion: policy.Version}
	for _, tool := range request.GetTools() {
		hidden, err := policy.Hidden(ctx, tool.GetName())
		if err != nil {
			return nil, status.Errorf(codes.Internal, "evaluating the policy failed: %v", err)
		}
		if !hidden {
			response.Tools = append(response.Tools, tool)
		}
	}
	return response, nil
}

// WatchPolicy implements the RPC.
func (d *Decisions) WatchPolicy(_ *gavelv1.WatchPolicyRequest, stream grpc.ServerStreamingServer[gavelv1.WatchPolicyResponse]) error {
	for {
		policy := d.Policy()
		if policy == nil {
			return errNoPolicy
		}
		if err := stream.Send(&gavelv1.WatchPolicyResponse{PolicyName: policy.Name, PolicyVersion: policy.Version}); err != nil {
			return err
		}
		select {
		case <-policy.Replaced:
		case <-stream.Context().Done():
			return status.FromContextError(stream.Context().Err()).Err()
		}
	}
}

// logName spells an enum's value as the log does: REASON_DEFAULT_DENY is "default_deny".
func logName(value string) string {
	_, name, _ := strings.Cut(value, "_")
	return strings.ToLower(name)
}
