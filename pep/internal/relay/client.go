package relay

import (
	"context"
	"fmt"
	"time"

	"github.com/gavel-mcp/gavel/pep/internal/jsonrpc"
	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

// maxDeciding bounds the calls that are with the decision service at once.
const maxDeciding = 128

// FromClient takes one message from the client, and keeps it. It does not wait for decisions.
// Call it, and ClientTooLarge, from one goroutine.
func (c *Conversation) FromClient(message []byte) {
	m, fault := jsonrpc.ReadClient(message)
	if fault != nil {
		c.reject(jsonrpc.OutlineOf(message), fault)
		return
	}
	if m.Cancels.Present() && !c.cancelRequest(m.Cancels) {
		return
	}
	if m.Answers.Present() {
		c.pending.clientAnswers(m.Answers)
	}
	if !m.ID.Present() {
		if m.Method == jsonrpc.MethodCall {
			c.Logger.Warn("dropped a tools/call that has no id")
			return
		}
		c.pass(nil, message)
		return
	}

	r := &request{ID: m.ID, method: m.Method, modern: m.Modern, forwarded: m.Method != jsonrpc.MethodCall}
	if fault := c.pending.add(r); fault != nil {
		c.ToClient(jsonrpc.Failure(m.ID, fault))
		return
	}
	if m.Method == jsonrpc.MethodCall {
		c.judge(r, m, message)
	} else {
		c.pass(r, message)
	}
}

// ClientTooLarge answers a message that was past the limit.
func (c *Conversation) ClientTooLarge(outline *jsonrpc.Outline) {
	message := fmt.Sprintf("Invalid request: the message is larger than the limit of %d bytes", c.MaxClientMessage)
	c.reject(outline, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: message})
}

func (c *Conversation) reject(outline *jsonrpc.Outline, fault *jsonrpc.Error) {
	c.Logger.Warn("refused a message from the client", "code", fault.Code)
	envelope, _ := outline.Envelope()
	id := envelope.ID()
	if !envelope.IsResponse() {
		c.ToClient(jsonrpc.Failure(id, fault))
		return
	}
	// A response's id is one of the server's, and would answer an unrelated request of the client's.
	c.ToClient(jsonrpc.Failure(jsonrpc.ID{}, fault))
	if id.Present() && c.pending.clientAnswers(id) {
		reply := jsonrpc.Failure(id, &jsonrpc.Error{Code: jsonrpc.CodeInternal, Message: "The client's response was refused. " + fault.Message})
		c.pass(nil, reply)
	}
}

// cancelRequest reports whether the server should hear of the cancellation. A call that it has
// not been sent is dropped, and never runs.
func (c *Conversation) cancelRequest(id jsonrpc.ID) bool {
	r, forwarded := c.pending.cancel(id)
	if forwarded {
		c.report(r, gavelv1.Outcome_OUTCOME_CANCELLED)
	}
	return r == nil || forwarded
}

// judge has a call decided beside the others, and forwarded if it is allowed and still wanted.
func (c *Conversation) judge(r *request, m jsonrpc.Message, message []byte) {
	decided := make(chan struct{})
	var allowed *gavelv1.DecideResponse
	posted := c.post(r, message, decided, func() {
		if allowed == nil {
			return
		}
		r.receipt.Store(&receipt{allowed.GetHandle(), time.Now()})
		if c.pending.forward(r) {
			c.send(r, message)
		} else {
			c.report(r, gavelv1.Outcome_OUTCOME_NOT_DELIVERED)
		}
	})
	if !posted {
		return
	}
	go func() {
		defer close(decided)
		response, err := c.decide(m)
		if err == nil && response.GetEffect() == gavelv1.Effect_EFFECT_ALLOW {
			allowed = response
		} else if c.pending.take(r) {
			c.ToClient(refusal(m, response, err))
		}
	}()
}

func (c *Conversation) decide(m jsonrpc.Message) (*gavelv1.DecideResponse, error) {
	ctx, cancel := context.WithTimeout(c.ctx, c.Timeout)
	defer cancel()
	select {
	case c.deciding <- struct{}{}:
		defer func() { <-c.deciding }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c.reports.SendRefunds(ctx)
	response, err := c.Decisions.Decide(ctx, &gavelv1.DecideRequest{
		Server:        c.Server,
		Grant:         c.Grant,
		Session:       c.Session,
		Tool:          m.Tool,
		ArgumentsJson: string(m.Arguments),
	})
	if err != nil && c.ctx.Err() == nil {
		c.Logger.Error("refused a call, because the decision service gave no answer", "cause", err)
	}
	return response, err
}

// pass queues a message that needs no decision.
func (c *Conversation) pass(r *request, message []byte) {
	c.post(r, message, nil, func() { c.send(r, message) })
}

// post queues a message for the server. If it is a request, r is its entry.
func (c *Conversation) post(r *request, message []byte, ready <-chan struct{}, send func()) bool {
	posted := c.outbox.post(c.ctx, len(message), ready, send)
	if !posted {
		c.undeliverable(r)
	}
	return posted
}

func (c *Conversation) undeliverable(r *request) {
	if r != nil && c.pending.take(r) {
		c.fail(r.ID, "The MCP server has stopped reading, so the request could not be sent.")
	}
}

func (c *Conversation) send(r *request, message []byte) {
	written, err := c.ToServer(message)
	if err == nil || r == nil {
		return
	}
	outcome := gavelv1.Outcome_OUTCOME_UNKNOWN
	if written == 0 {
		outcome = gavelv1.Outcome_OUTCOME_NOT_DELIVERED
	}
	c.report(r, outcome)
	c.undeliverable(r)
}
