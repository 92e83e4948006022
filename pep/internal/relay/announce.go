package relay

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/gavel-mcp/gavel/pep/internal/jsonrpc"
)

const (
	methodAcknowledged = "notifications/subscriptions/acknowledged"
)

// Watch has the feed tell its client when a policy edit changes the visible tools, starting with
// one that a legacy client missed. ToClient is then called concurrently, and may be after Unwatch.
func (f *Feed) Watch() {
	f.guard.view.mu.Lock()
	f.guard.view.watchers[f] = struct{}{}
	f.guard.view.mu.Unlock()
	f.announceToSession()
}

// Unwatch undoes Watch.
func (f *Feed) Unwatch() {
	f.guard.view.mu.Lock()
	defer f.guard.view.mu.Unlock()
	delete(f.guard.view.watchers, f)
}

// InOrder holds back announcements while relay runs. It is for a transport that screens an event on
// another feed, and writes it afterwards: a subscription hears nothing before its acknowledgement.
func (f *Feed) InOrder(relay func()) {
	f.announcing.Lock()
	defer f.announcing.Unlock()
	relay()
}

func (c *Conversation) noteCapabilities(capabilities jsonrpc.Object) {
	declared := jsonrpc.IsTrue(capabilities.Child("tools").Get("listChanged"))
	c.announces.Store(declared)
	c.guard.announces.Store(declared)
}

// AssumeCapabilities is for a legacy conversation whose initialize was not seen in it. The server is
// taken to have declared what it last declared to anyone.
func (c *Conversation) AssumeCapabilities() { c.announces.Store(c.guard.announces.Load()) }

func (c *Conversation) noteSubscription(acknowledgement jsonrpc.Object) {
	if jsonrpc.IsTrue(acknowledgement.Child("notifications").Get("toolsListChanged")) {
		c.pending.listen(jsonrpc.ParseID(acknowledgement.Child("_meta").Get(jsonrpc.KeySubscription)))
	}
}

func (f *Feed) announce() {
	f.announcing.Lock()
	defer f.announcing.Unlock()
	f.due.Store(false)
	f.announceToSession()
	for _, listener := range f.pending.listeners() {
		params := map[string]map[string]jsontext.Value{"_meta": {jsonrpc.KeySubscription: listener.ID.Raw}}
		f.ToClient(jsonrpc.Notification(jsonrpc.MethodListChanged, jsonrpc.Encode(params)))
	}
}

// announceToSession speaks on only one of a session's streams.
func (f *Feed) announceToSession() {
	if change := f.guard.view.changes.Load(); f.told.Swap(change) != change && f.announces.Load() {
		f.ToClient(jsonrpc.Notification(jsonrpc.MethodListChanged, nil))
	}
}
