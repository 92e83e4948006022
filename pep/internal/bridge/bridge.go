// Package bridge is the client of a Streamable HTTP server, on behalf of a client that speaks
// stdio. It keeps the session, builds the headers and holds the streams.
package bridge

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gavel-mcp/gavel/pep/internal/jsonrpc"
	"github.com/gavel-mcp/gavel/pep/internal/lines"
	"github.com/gavel-mcp/gavel/pep/internal/mirror"
	"github.com/gavel-mcp/gavel/pep/internal/relay"
	"github.com/gavel-mcp/gavel/pep/internal/sse"
	"github.com/gavel-mcp/gavel/pep/internal/upstream"
)

const (
	methodInitialized = "notifications/initialized"

	// Each message has a connection of its own. To keep their order in the usual case, a request holds
	// up the next message until it is written, and any other until it is accepted, within these bounds.
	requestPatience = 100 * time.Millisecond
	otherPatience   = 2 * time.Second
	// acceptTime is how long the server gets to accept a notification or a response.
	acceptTime = 30 * time.Second
	deleteTime = time.Second
)

// ErrSessionEnded ends a bridge. A client of stdio starts a new session only with a new process.
var ErrSessionEnded = errors.New("the MCP server ended the session")

// Bridge carries one conversation.
type Bridge struct {
	// Duplex must be set before the first Send.
	Duplex *relay.Duplex
	guard  *relay.Guard
	server upstream.Server

	// Running ends with Stop, or with ErrSessionEnded as its cause.
	Running context.Context
	stop    context.CancelCauseFunc
	// opening is the last initialize.
	opening atomic.Pointer[relay.Request]
	// listing is a lock, held while the bridge lists the tools for itself.
	listing chan struct{}

	mu      sync.Mutex
	workers sync.WaitGroup
	// session has the headers that initialize settled.
	session http.Header
	// listener is nil until the session needs one.
	listener *listener
}

// New returns a bridge, which must be stopped and waited for.
func New(guard *relay.Guard, server upstream.Server) *Bridge {
	b := &Bridge{guard: guard, server: server, session: http.Header{}, listing: make(chan struct{}, 1)}
	b.Running, b.stop = context.WithCancelCause(context.Background())
	return b
}

// Send starts one message on its way. It is [relay.Pipes.ToServer].
func (b *Bridge) Send(o *relay.Outgoing) error {
	// A response may be what the server is waiting for before it answers initialize.
	if opening := b.opening.Load(); opening != nil && o.Method != "" {
		select {
		case <-opening.Settled.Done():
		case <-b.Running.Done():
		}
	}
	if o.Cancelled != nil {
		if o.Cancelled.Modern && o.Request == nil {
			return nil // Its being settled closes its response, which is how these revisions cancel.
		}
		o.Cancelled.AwaitWritten(b.Running)
	}
	if o.Method == jsonrpc.MethodInitialize && !o.Modern {
		b.opening.Store(o.Request)
		b.forgetSession()
	}

	patience, work := requestPatience, b.ask
	if o.Request == nil {
		patience, work = otherPatience, b.tell
	}
	onItsWay, done := context.WithTimeout(b.Running, patience)
	defer done()
	if !b.start(func() { work(o, done) }) {
		return upstream.Refused(0, "The session with the MCP server has ended, so the request was not sent.")
	}
	<-onItsWay.Done()
	return nil
}

// start runs work in a goroutine that Wait waits for, unless the bridge has stopped.
func (b *Bridge) start(work func()) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.Running.Err() == nil {
		b.workers.Go(work)
		return true
	}
	return false
}

func (b *Bridge) forgetSession() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.listener != nil {
		b.listener.stop()
	}
	b.session, b.listener = http.Header{}, nil
}

func (b *Bridge) setSession(name, value string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if value != "" {
		b.session.Set(name, value)
	}
}

// request returns a request in the session, if there is one.
func (b *Bridge) request(method string, body []byte) *upstream.Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	return (&upstream.Request{Header: b.session}).Following(method, body)
}

func (b *Bridge) post(m jsonrpc.Message, text []byte) *upstream.Request {
	r := b.request(http.MethodPost, text)
	if r.Message = m; m.Modern {
		r.Header.Del(upstream.HeaderSession)
		mirror.Set(r.Header, m)
		b.guard.Params.Set(r.Header, m)
	}
	return r
}

// tell sends a notification or a response.
func (b *Bridge) tell(o *relay.Outgoing, accepted func()) {
	defer accepted()
	ctx, cancel := context.WithTimeout(b.Running, acceptTime)
	defer cancel()
	request := b.post(o.Message, o.Text)
	response, err := b.server.Do(ctx, request)
	if err == nil {
		if response.Close(); !response.OK() {
			err = response.Unanswered()
			b.noteLostSession(request, response)
		}
	}
	if err != nil && b.Running.Err() == nil {
		b.guard.Logger.Warn("the MCP server did not take a notification or a response", "cause", err)
	}
	if o.Method == methodInitialized {
		b.listen()
	}
}

func (b *Bridge) noteLostSession(request *upstream.Request, response *upstream.Response) {
	reply, _ := jsonrpc.ReadObject(response.Body)
	if response.Status == http.StatusNotFound && request.Header.Get(upstream.HeaderSession) != "" && reply.ErrorCode() != jsonrpc.CodeNoMethod {
		b.stop(ErrSessionEnded)
	}
}

// deliver hands the core what a body or an event holds, each message on one line.
func (b *Bridge) deliver(event sse.Event) {
	event.Data = lines.Join(event.Data)
	for _, m := range event.Messages() {
		// Before the client has the reply, since its next message needs the header.
		if r := b.opening.Load(); r != nil && r.Settled.Err() == nil && m.Envelope.ID().Loose == r.ID.Loose {
			version, _ := jsonrpc.Text(m.Envelope.Child("result").Get("protocolVersion"))
			b.setSession(upstream.HeaderVersion, version)
		}
		b.Duplex.FromServer(m)
	}
}

// Stop ends every stream, and then the session.
func (b *Bridge) Stop() {
	b.mu.Lock()
	b.stop(nil)
	b.mu.Unlock()
	if request := b.request(http.MethodDelete, nil); request.Header.Get(upstream.HeaderSession) != "" && !errors.Is(context.Cause(b.Running), ErrSessionEnded) {
		ctx, cancel := context.WithTimeout(context.Background(), deleteTime)
		defer cancel()
		if response, err := b.server.Do(ctx, request); err == nil {
			response.Close()
		}
	}
}

// Wait follows Stop. It blocks while the client does not read.
func (b *Bridge) Wait() {
	b.workers.Wait()
	b.server.Close()
}
