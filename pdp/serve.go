package pdp

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

const (
	// requestOverhead is room for a request's other fields beside its arguments.
	requestOverhead = 4 << 20
	// drainTime is how long calls under way get to finish at shutdown.
	drainTime = 5 * time.Second
)

// Serve answers gRPC on listener, with health checks and reflection, until ctx ends. It
// authenticates nobody and believes the grant that a request names, so listen on loopback only.
func (p *PDP) Serve(ctx context.Context, listener net.Listener) error {
	server := grpc.NewServer(
		grpc.MaxRecvMsgSize(p.decisions.MaxArguments+requestOverhead),
		grpc.StreamInterceptor(endStreamsWith(ctx)),
	)
	p.register(server)
	reflection.Register(server)
	checks := health.NewServer()
	checks.SetServingStatus(gavelv1.DecisionService_ServiceDesc.ServiceName, healthv1.HealthCheckResponse_SERVING)
	healthv1.RegisterHealthServer(server, checks)

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	checks.Shutdown()
	defer time.AfterFunc(drainTime, server.Stop).Stop()
	server.GracefulStop()
	return err
}

// endStreamsWith ends watches at shutdown, which would otherwise wait for them.
func endStreamsWith(serving context.Context) grpc.StreamServerInterceptor {
	return func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
		ctx, cancel := context.WithCancel(stream.Context())
		defer cancel()
		defer context.AfterFunc(serving, cancel)()
		return handle(service, streamWithContext{stream, ctx})
	}
}

type streamWithContext struct {
	grpc.ServerStream
	ctx context.Context
}

func (s streamWithContext) Context() context.Context { return s.ctx }
