package relay

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/gavel-mcp/gavel/pep/internal/jsonrpc"
	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

// FromServer takes one line from the server. Call it from one goroutine, in the server's order.
func (c *Conversation) FromServer(line []byte) {
	envelope, err := jsonrpc.ReadObject(line)
	if err == nil && isMessage(envelope) {
		c.relay(line, envelope)
		return
	}
	// Revision 2025-03-26 lets a server send a batch.
	if batch, err := jsonrpc.ReadArray(line); err == nil && slices.ContainsFunc(batch, holdsMessage) {
		for _, element := range batch {
			c.FromServer(element.Value)
		}
		return
	}
	if outline, whole := jsonrpc.OutlineOf(line).Envelope(); isMessage(outline) {
		c.relayUnreadable(line, outline, whole)
	} else {
		c.Noise(line)
	}
}

// mayNameTools matches the key "tools" in any letter case, or an escape that could spell part of it.
var mayNameTools = regexp.MustCompile(`(?i)"tools"\s*:|\\u00[4-7]`)

// relayUnreadable handles a message that is not quite JSON, such as one with Python's NaN. Some
// clients can read it, so it passes unless it could be a tool list.
func (c *Conversation) relayUnreadable(message []byte, outline jsonrpc.Object, whole bool) {
	if !whole || mayNameTools.Match(message) {
		c.withhold(outline, "is not valid JSON")
		return
	}
	if outline.IsResponse() {
		if r, _ := c.pending.answer(outline.ID()); r != nil {
			c.report(r, gavelv1.Outcome_OUTCOME_UNKNOWN)
			if r.method == jsonrpc.MethodList {
				c.fail(r.ID, "The MCP server answered, but its reply is not valid JSON.")
				return
			}
		}
	}
	c.ToClient(message)
}

// ServerTooLarge answers for a message that was past the limit.
func (c *Conversation) ServerTooLarge(outline *jsonrpc.Outline, limit int) {
	envelope, _ := outline.Envelope()
	c.withhold(envelope, fmt.Sprintf("is larger than the limit of %d bytes", limit))
}

// isMessage tells a message from a line of a JSON log.
func isMessage(envelope jsonrpc.Object) bool {
	return envelope.Get("jsonrpc") != nil || envelope.Get("id") != nil && (envelope.Get("result") != nil || envelope.Child("error").Get("code") != nil)
}

func holdsMessage(element jsonrpc.Member) bool {
	envelope, _ := jsonrpc.ReadObject(element.Value)
	return isMessage(envelope)
}

// withhold gives an error to whichever side waits on a message that cannot be relayed.
func (c *Conversation) withhold(envelope jsonrpc.Object, problem string) {
	c.Logger.Warn("withheld a message from the server that " + problem)
	id := envelope.ID()
	switch {
	case !id.Present():
	case envelope.Get("method") != nil:
		reply := jsonrpc.Failure(id, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "Invalid request: the message " + problem})
		// A full outbox waits for the server, which may be waiting for this goroutine to read.
		c.outbox.postIfRoom(func() { c.send(nil, reply) })
	default:
		if r, _ := c.pending.answer(id); r != nil {
			c.report(r, gavelv1.Outcome_OUTCOME_UNKNOWN)
			c.fail(r.ID, "The MCP server answered, but its reply "+problem+".")
		}
	}
}

func (c *Conversation) relay(message []byte, envelope jsonrpc.Object) {
	method, _ := jsonrpc.Text(envelope.Get("method"))
	if method != "" && len(envelope.Like("result")) == 0 {
		c.relayRequest(message, method, envelope)
		return
	}

	r, certain := c.pending.answer(envelope.ID())
	switch {
	case r == nil:
	case r.method == jsonrpc.MethodCall && certain:
		c.report(r, outcomeOf(envelope))
	case r.method == jsonrpc.MethodCall:
		c.report(r, gavelv1.Outcome_OUTCOME_UNKNOWN)
	case r.method == jsonrpc.MethodInitialize:
		c.noteCapabilities(envelope.Child("result").Child("capabilities"))
	}
	c.relayFiltered(message, envelope, r, certain)
}

// relayRequest passes on a request or a notification of the server's.
func (c *Conversation) relayRequest(message []byte, method string, envelope jsonrpc.Object) {
	if id := envelope.ID(); id.Present() {
		c.pending.serverAsks(id)
	}
	if method == methodAcknowledged {
		// Under the view's lock, so that no change is announced before this, or missed after it.
		c.view.mu.Lock()
		defer c.view.mu.Unlock()
		c.noteSubscription(envelope.Child("params"))
	}
	c.ToClient(message)
}

func outcomeOf(reply jsonrpc.Object) gavelv1.Outcome {
	result := reply.Child("result")
	_, repeated := result.Ambiguous("isError")
	hasResult, hasError := reply.Get("result").Kind() == '{', reply.Get("error").Kind() == '{'
	resultType, _ := jsonrpc.Text(result.Get("resultType"))
	switch {
	case hasResult == hasError || repeated:
		return gavelv1.Outcome_OUTCOME_UNKNOWN
	case hasError:
		return gavelv1.Outcome_OUTCOME_PROTOCOL_ERROR
	case resultType == "input_required" || resultType == "task" || result.Get("task").Kind() == '{':
		return gavelv1.Outcome_OUTCOME_UNFINISHED
	case jsonrpc.IsTrue(result.Get("isError")):
		return gavelv1.Outcome_OUTCOME_TOOL_ERROR
	}
	return gavelv1.Outcome_OUTCOME_SUCCEEDED
}
