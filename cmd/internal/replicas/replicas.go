// Package replicas connects to a decision service that may have several.
package replicas

import (
	"context"
	"crypto/tls"
	"math"
	"net"
	"path"
	"regexp"
	"slices"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc/filters"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/dns"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"
)

// A Decide that is repeated may be charged twice, which never lets a limit be exceeded. Resets and
// unblocks are not repeated, since the second could undo what came between.
const serviceConfig = `{
	"loadBalancingConfig": [{"round_robin": {}}],
	"methodConfig": [{
		"name": [
			{"service": "gavel.v1.DecisionService"},
			{"service": "gavel.v1.AdminService", "method": "Block"},
			{"service": "gavel.v1.AdminService", "method": "ListBlocks"},
			{"service": "gavel.v1.AdminService", "method": "ListCounters"},
			{"service": "gavel.v1.AdminService", "method": "ListDecisions"}
		],
		"retryPolicy": {"maxAttempts": 4, "initialBackoff": "0.001s", "maxBackoff": "0.02s", "backoffMultiplier": 4, "retryableStatusCodes": ["UNAVAILABLE"]}
	}]
}`

func init() { dns.SetMinResolutionInterval(time.Second) }

// Dial balances calls over addresses, each a host and a port. If there is one, it may be a name with
// an address for each replica. trust is called for each connection, and is nil for no TLS.
func Dial(addresses []string, trust func() *tls.Config) (*grpc.ClientConn, error) {
	transport := insecure.NewCredentials()
	if trust != nil {
		transport = renewing{credentials.NewTLS(nil), trust}
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithUnaryInterceptor(explain),
		grpc.WithDisableServiceConfig(),
		grpc.WithDefaultServiceConfig(serviceConfig),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32), grpc.MaxRetryRPCBufferSize(math.MaxInt32)),
		// Calls are refused while every replica is away, so notice a return soon.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.5, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.WithStatsHandler(otelgrpc.NewClientHandler(otelgrpc.WithFilter(filters.MethodName("Decide")))),
	}
	first, _, _ := net.SplitHostPort(addresses[0])
	named := net.ParseIP(first) == nil && first != "localhost"
	if named || len(addresses) > 1 {
		options = append(options, grpc.WithChainUnaryInterceptor(retrySilence))
	}
	if named && len(addresses) == 1 {
		return grpc.NewClient("dns:///"+addresses[0], options...)
	}
	var state resolver.State
	for _, address := range addresses {
		state.Endpoints = append(state.Endpoints, resolver.Endpoint{Addresses: []resolver.Address{{Addr: address, ServerName: address}}})
	}
	fixed := manual.NewBuilderWithScheme("replicas")
	fixed.InitialState(state)
	return grpc.NewClient("replicas:///gavel", append(options, grpc.WithResolvers(fixed))...)
}

// retrySilence leaves half of a call's time for another try, since a replica that has frozen keeps
// getting its share until a ping finds it out.
func retrySilence(ctx context.Context, method string, request, response any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if deadline, ok := ctx.Deadline(); ok && slices.Contains([]string{"Decide", "FilterTools", "CheckToken", "Block"}, path.Base(method)) {
		first, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
		if err := invoke(first, method, request, response, conn, options...); status.Code(err) != codes.DeadlineExceeded {
			return err
		}
	}
	return invoke(ctx, method, request, response, conn, options...)
}

var (
	retryPreamble = regexp.MustCompile(`^max retries exhausted: .*? desc = `)
	// hungUp matches all that a client sees of a service that wants TLS, or another certificate.
	hungUp = regexp.MustCompile(`server preface|write: (broken pipe|connection reset)`)
)

// explain makes a failure's message one for people.
func explain(ctx context.Context, method string, request, response any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	err := invoke(ctx, method, request, response, conn, options...)
	if status.Code(err) != codes.Unavailable {
		return err
	}
	message := retryPreamble.ReplaceAllString(status.Convert(err).Message(), "")
	if hungUp.MatchString(message) {
		message += " (the service hung up; if it has TLS, it needs --pdp-ca, and perhaps a client certificate in --pdp-cert)"
	}
	return status.Error(codes.Unavailable, message)
}

// renewing is TLS with the certificates of the moment.
type renewing struct {
	credentials.TransportCredentials
	current func() *tls.Config
}

func (r renewing) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return credentials.NewTLS(r.current()).ClientHandshake(ctx, authority, conn)
}

func (r renewing) Clone() credentials.TransportCredentials { return r }
