// Package relay is the enforcement core. A transport hands it each side's messages; it asks the
// decision service about calls and lists, and passes everything else on unchanged.
package relay

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gavel-mcp/gavel/pep/internal/jsonrpc"
	"github.com/gavel-mcp/gavel/pep/internal/report"
	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

// closeTime is how long Close waits for decisions under way, and then for the last reports.
const closeTime = time.Second

// Config connects a conversation to its decision service and its transport.
type Config struct {
	Decisions              gavelv1.DecisionServiceClient
	Server, Grant, Session string
	// Timeout bounds each question to the decision service.
	Timeout time.Duration
	// MaxClientMessage is the largest message that the transport hands to FromClient.
	MaxClientMessage int
	Logger           *slog.Logger

	// ToClient sends one message. It is called concurrently.
	ToClient func(message []byte)
	// ToServer sends one message, and returns how many of its bytes went out.
	ToServer func(message []byte) (int, error)
	// Noise takes what the server printed that is not a message.
	Noise func(line []byte)
}

// Conversation is one client talking to one server.
type Conversation struct {
	Config
	// ctx ends when the conversation is closed.
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	pending *pending
	outbox  *outbox
	view    view
	reports *report.Queue
	// deciding holds a token for each call that is with the decision service.
	deciding chan struct{}
}

// Start begins a conversation. It must be closed.
func Start(config Config) *Conversation {
	c := &Conversation{
		Config:   config,
		pending:  newPending(),
		outbox:   newOutbox(config.MaxClientMessage, 2*config.Timeout),
		view:     view{shown: map[string]bool{}},
		reports:  report.NewQueue(config.Decisions, config.Logger),
		deciding: make(chan struct{}, maxDeciding),
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.workers.Go(c.outbox.run)
	c.workers.Go(c.watchPolicy)
	c.workers.Go(func() { c.reports.Run(c.ctx) })
	return c
}

// Flush waits until all that the client has sent is forwarded or refused, or ctx ends.
func (c *Conversation) Flush(ctx context.Context) { c.outbox.flush(ctx) }

// Answered waits until no request awaits its reply, or ctx ends.
func (c *Conversation) Answered(ctx context.Context) {
	select {
	case <-c.pending.idle():
	case <-ctx.Done():
	}
}

// Close is for when the server has gone: cause says how. Every pending request gets an error.
func (c *Conversation) Close(cause string) {
	unanswered := c.pending.close()
	for _, r := range unanswered {
		c.fail(r.ID, "The MCP server "+cause+" before it answered.")
	}

	// A call that is allowed now is never delivered, and the wait lets its charge be given back.
	waiting, stopWaiting := context.WithTimeout(c.ctx, closeTime)
	defer stopWaiting()
	c.Flush(waiting)
	c.cancel()
	c.outbox.close()
	c.workers.Wait()

	for _, r := range unanswered {
		c.report(r, gavelv1.Outcome_OUTCOME_UNKNOWN)
	}
	reporting, stopReporting := context.WithTimeout(context.Background(), closeTime)
	defer stopReporting()
	c.reports.Finish(reporting)
}

func (c *Conversation) fail(id jsonrpc.ID, message string) {
	c.ToClient(jsonrpc.Failure(id, &jsonrpc.Error{Code: jsonrpc.CodeInternal, Message: message}))
}

// report says how an allowed call ended. Only the first report of a call counts.
func (c *Conversation) report(r *request, outcome gavelv1.Outcome) {
	if receipt := r.receipt.Swap(nil); receipt != nil {
		c.reports.Add(&gavelv1.CallReport{Handle: receipt.handle, Outcome: outcome, Duration: durationpb.New(time.Since(receipt.sent))})
	}
}
