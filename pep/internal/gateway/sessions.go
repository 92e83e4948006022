package gateway

import (
	"crypto/sha256"
	"encoding/hex"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/gavel-mcp/gavel/pep/internal/relay"
	"github.com/gavel-mcp/gavel/pep/internal/upstream"
)

// maxSessions bounds each table. A session that drops out becomes one of unknown origin.
const maxSessions = 1 << 14

// sessions has a conversation for each Mcp-Session-Id. The ids are the server's, and pass unchanged.
type sessions struct {
	hold func() (release func())
	// issued has the ids that the server gave out through this gateway. Only those have totals of
	// their own, or a client could invent an id for each call. The other ids are in claimed.
	issued, claimed *lru.Cache[string, *session]
}

func newSessions(hold func() func()) *sessions {
	ended := func(_ string, s *session) { s.end() }
	issued, _ := lru.NewWithEvict(maxSessions, ended) // Only a size below 1 fails.
	claimed, _ := lru.NewWithEvict(maxSessions, ended)
	return &sessions{hold, issued, claimed}
}

// nameOf stands for an id in the tables and the decision log, since the id itself lets its holder
// into the session.
func nameOf(id string) string {
	hash := sha256.Sum256([]byte(id))
	return hex.EncodeToString(hash[:16])
}

// issuedTo returns the session of that id if the server gave it to the guard's grant, or else nil.
func (t *sessions) issuedTo(guard *relay.Guard, id string) *session {
	if s, found := t.issued.Get(nameOf(id)); found && s.Guard().Grant == guard.Grant {
		return s
	}
	return nil
}

// of returns a request's session. One that is in none gets a conversation to itself. Where callers
// are told apart, a session of unknown origin could be anyone's, and so is nil.
func (t *sessions) of(r *upstream.Request, guard *relay.Guard) *session {
	id := r.Header.Get(upstream.HeaderSession)
	if s := t.issuedTo(guard, id); s != nil || guard.Tokens && id != "" {
		return s
	}
	if id == "" || r.Modern() {
		s := t.newSession(guard)
		s.alone = true
		return s
	}
	name := nameOf(id)
	if s, found := t.claimed.Get(name); found {
		return s
	}
	s := t.newSession(guard)
	if raced, found, _ := t.claimed.PeekOrAdd(name, s); found {
		return raced
	}
	return s
}

func (t *sessions) newSession(guard *relay.Guard) *session {
	return &session{Conversation: guard.Converse(""), hold: t.hold}
}

// issue records the id that the server answered an initialize in s with.
func (t *sessions) issue(id string, s *session) {
	if !s.alone {
		s = t.newSession(s.Guard())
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
