package hosted

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gavel-mcp/gavel/pep/internal/jsonrpc"
	"github.com/gavel-mcp/gavel/pep/internal/upstream"
)

const (
	methodLog   = "notifications/message"
	keyLogLevel = "io.modelcontextprotocol/logLevel"
)

// statusOfCode has the errors that modern revisions give an HTTP status.
var statusOfCode = map[int]int{
	jsonrpc.CodeNoMethod:       http.StatusNotFound,
	jsonrpc.CodeInvalidParams:  http.StatusBadRequest,
	jsonrpc.CodeHeaderMismatch: http.StatusBadRequest,
	jsonrpc.CodeNoCapability:   http.StatusBadRequest,
	jsonrpc.CodeNoVersion:      http.StatusBadRequest,
}

// shared routes for all modern callers. Their ids and progress tokens collide, so the server gets
// an unguessable alias for each, and a message that names no alias goes to nobody.
type shared struct {
	process *process

	mu sync.Mutex
	// callers are keyed by the exact form of each of their aliases.
	callers map[string]*caller
	// working has the callers that wait for a reply, as opposed to listening.
	working map[*caller]struct{}
	// strayLogs is set once a caller that asked for logs has left before its reply.
	strayLogs bool
	ended     *upstream.Failure
}

type caller struct {
	*stream
	id, progress alias
	wantsLogs    bool
}

type alias struct {
	theirs jsontext.Value
	ours   jsonrpc.ID
}

func newAlias(theirs jsontext.Value) alias {
	return alias{theirs.Clone(), jsonrpc.ParseID(jsonrpc.Encode(rand.Text()))}
}

func newShared(p *process) *shared {
	return &shared{process: p, callers: map[string]*caller{}, working: map[*caller]struct{}{}}
}

func (s *shared) do(ctx context.Context, r *upstream.Request, release func()) (*upstream.Response, error) {
	m := r.Message
	switch {
	case m.Method == jsonrpc.MethodCancelled && !m.ID.Present():
		return accepted(nil) // Its id could be any caller's. These revisions cancel by closing the response.
	case !m.ID.Present():
		return accepted(s.process.write(ctx, r.Body))
	}

	c := &caller{stream: &stream{}, id: newAlias(m.ID.Raw), progress: newAlias(m.Meta.Get(jsonrpc.KeyProgress)), wantsLogs: m.Meta.Get(keyLogLevel) != nil}
	message := jsonrpc.Replace(r.Body, c.id.ours.Raw, "id")
	if c.progress.theirs != nil && c.progress.theirs.Kind() != 'n' {
		message = jsonrpc.Replace(message, c.progress.ours.Raw, "params", "_meta", jsonrpc.KeyProgress)
	}
	s.enter(c, m.Method != jsonrpc.MethodListen)
	reader := c.attach(ctx, func() {
		s.hangUp(c)
		release()
	})
	if err := s.process.write(ctx, message); err != nil {
		reader.Close()
		return nil, err
	}
	r.Sent()
	response, err := reader.respond()
	if err == nil {
		response.Status = cmp.Or(statusOfCode[errorCode(response.Body)], response.Status)
	}
	return response, err
}

func (s *shared) enter(c *caller, working bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended != nil {
		c.finish(s.ended)
	}
	s.callers[c.id.ours.Exact], s.callers[c.progress.ours.Exact] = c, c
	if working {
		s.working[c] = struct{}{}
	}
}

func (s *shared) remove(c *caller) {
	delete(s.callers, c.id.ours.Exact)
	delete(s.callers, c.progress.ours.Exact)
	delete(s.working, c)
}

// hangUp cancels a request that the server has not answered.
func (s *shared) hangUp(c *caller) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.callers[c.id.ours.Exact] == nil {
		return
	}
	_, working := s.working[c]
	s.strayLogs = s.strayLogs || working && c.wantsLogs
	s.remove(c)
	s.process.tell(jsonrpc.Notification(jsonrpc.MethodCancelled, jsonrpc.Encode(map[string]jsontext.Value{"requestId": c.id.ours.Raw})))
}

func (s *shared) fromServer(m jsonrpc.Received) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch method, id := m.Method(), m.Envelope.ID(); {
	case method == "":
		if c := s.callers[id.Exact]; c != nil {
			s.remove(c)
			c.add(c.restore(m), true)
		}
	case id.Present():
		s.process.tell(jsonrpc.Failure(id, &jsonrpc.Error{Code: jsonrpc.CodeNoMethod, Message: "Method not found: a client of this revision takes no requests"}))
	default:
		if c := s.audience(method, m.Envelope.Child("params")); c != nil {
			if c.add(c.restore(m), false); method == jsonrpc.MethodCancelled {
				s.remove(c)
				c.finish(io.EOF)
			}
		}
	}
}

// audience returns the caller that a notification is certainly for, or nil.
func (s *shared) audience(method string, params jsonrpc.Object) *caller {
	for _, token := range []jsontext.Value{params.Child("_meta").Get(jsonrpc.KeySubscription), params.Get(jsonrpc.KeyProgress), params.Get("requestId")} {
		if token != nil {
			return s.callers[jsonrpc.ParseID(token).Exact]
		}
	}
	if method == methodLog && len(s.working) == 1 && !s.strayLogs {
		for c := range s.working {
			if c.wantsLogs {
				return c
			}
		}
	}
	return nil
}

// restore puts the caller's own id and token back, wherever the server repeated their aliases.
func (c *caller) restore(m jsonrpc.Received) jsonrpc.Received {
	if m.Form == jsonrpc.Oversized {
		if i := slices.IndexFunc(m.Envelope, func(member jsonrpc.Member) bool { return member.Name == "id" }); i >= 0 {
			m.Envelope[i].Value = c.id.theirs
		}
		return m
	}
	m.Text = bytes.ReplaceAll(m.Text, c.id.ours.Raw, c.id.theirs)
	if c.progress.theirs != nil {
		m.Text = bytes.ReplaceAll(m.Text, c.progress.ours.Raw, c.progress.theirs)
	}
	return m
}

func (s *shared) end(failure *upstream.Failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = failure
	for _, c := range s.callers {
		s.remove(c)
		c.finish(failure)
	}
}
