package gateway

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/gavel-mcp/gavel/pep/internal/relay"
	"github.com/gavel-mcp/gavel/pep/internal/upstream"
)

const (
	// maxSessions bounds each table. A session that drops out goes on, as one of unknown origin.
	maxSessions = 1 << 14
	// resumeTime is how long a request waits for its client to resume its stream.
	resumeTime = 10 * time.Minute
	// returnTime is how much of that a shutdown waits for, since the client may have gone for good.
	returnTime = 10 * time.Second
)

// sessions has a conversation for each Mcp-Session-Id. The ids are the server's, and pass unchanged.
type sessions struct {
	guard *relay.Guard
	hold  func() (release func())
	// issued has the ids that the server gave out through this gateway. Only those have totals of
	// their own, or a client could invent an id for each call. The other ids are in claimed.
	issued, claimed *lru.Cache[string, *session]
}

func newSessions(guard *relay.Guard, hold func() func()) *sessions {
	ended := func(_ string, s *session) { s.end() }
	issued, _ := lru.NewWithEvict(maxSessions, ended) // Only a size below 1 fails.
	claimed, _ := lru.NewWithEvict(maxSessions, ended)
	return &sessions{guard, hold, issued, claimed}
}

// nameOf stands for an id in the tables and the decision log, since the id itself lets its holder
// into the session.
func nameOf(id string) string {
	hash := sha256.Sum256([]byte(id))
	return hex.EncodeToString(hash[:16])
}

// of returns a request's session. One that is in none gets a conversation to itself.
func (t *sessions) of(r *upstream.Request) *session {
	id := r.Header.Get(upstream.HeaderSession)
	if s, found := t.issued.Get(nameOf(id)); found {
		return s
	}
	s := t.newSession()
	s.alone = id == "" || r.Modern()
	if s.alone {
		return s
	}
	t.claimed.ContainsOrAdd(nameOf(id), s)
	if known, found := t.claimed.Get(nameOf(id)); found {
		return known
	}
	return s
}

func (t *sessions) newSession() *session {
	return &session{Conversation: t.guard.Converse(""), hold: t.hold}
}

// issue records the id that the server answered an initialize in s with.
func (t *sessions) issue(id string, s *session) {
	if !s.alone {
		s = t.newSession()
	}
	s.Session, s.alone = nameOf(id), false
	t.issued.ContainsOrAdd(s.Session, s)
}

func (t *sessions) end(id string) {
	t.issued.Remove(nameOf(id))
	t.claimed.Remove(nameOf(id))
}

func (t *sessions) close() {
	t.issued.Purge()
	t.claimed.Purge()
}

type session struct {
	*relay.Conversation
	// alone is set if no other HTTP request can find this conversation.
	alone bool
	hold  func() (release func())

	mu sync.Mutex
	// parked has the requests whose replies may come on a GET, with the last event of each.
	parked map[*relay.Request]parking
	ended  bool
}

type parking struct {
	lastEvent string
	// end stops the timers, and lets a shutdown go ahead.
	end func()
}

// park keeps a request open after its own response has ended.
func (s *session) park(r *relay.Request, lastEvent string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.alone || s.ended {
		s.Fail(r, upstream.ErrNoReply)
		return
	}
	if s.parked == nil {
		s.parked = map[*relay.Request]parking{}
	}
	release := s.hold()
	expiry, holding := time.AfterFunc(resumeTime, func() { s.Fail(r, upstream.ErrNoReply) }), time.AfterFunc(returnTime, release)
	s.parked[r] = parking{lastEvent, func() {
		expiry.Stop()
		holding.Stop()
		release()
	}}
	context.AfterFunc(r.Settled, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unpark(r)
	})
}

// resume returns the parked request whose stream stopped at that event, or nil.
func (s *session) resume(lastEvent string) *relay.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	for r, p := range s.parked {
		if lastEvent != "" && p.lastEvent == lastEvent {
			s.unpark(r)
			return r
		}
	}
	return nil
}

func (s *session) unpark(r *relay.Request) {
	if p, found := s.parked[r]; found {
		p.end()
		delete(s.parked, r)
	}
}

func (s *session) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	for r := range s.parked {
		s.Fail(r, upstream.ErrNoReply)
	}
}
