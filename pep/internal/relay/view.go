package relay

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/grpc/status"

	"github.com/gavel-mcp/gavel/pep/internal/jsonrpc"
	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

const (
	methodListChanged  = "notifications/tools/list_changed"
	methodAcknowledged = "notifications/subscriptions/acknowledged"
	subscriptionKey    = "io.modelcontextprotocol/subscriptionId"

	// maxRemembered bounds the bytes of tool names that a view holds.
	maxRemembered = 1 << 20
	rewatchAfter  = 500 * time.Millisecond
)

// view is what the client has been shown of the server's tools, so that it can be told when a
// policy edit changes that.
type view struct {
	// announces is whether a legacy server declared tools.listChanged.
	announces atomic.Bool

	// mu is held from asking about tools until the client has the answer.
	mu sync.Mutex
	// shown has every tool that was listed, and whether it was visible.
	shown      map[string]bool
	remembered int
	// unsure is set when the client lacks tools that shown does not know of.
	unsure bool
}

func (c *Conversation) noteCapabilities(capabilities jsonrpc.Object) {
	c.view.announces.Store(jsonrpc.IsTrue(capabilities.Child("tools").Get("listChanged")))
}

func (c *Conversation) noteSubscription(acknowledgement jsonrpc.Object) {
	if jsonrpc.IsTrue(acknowledgement.Child("notifications").Get("toolsListChanged")) {
		c.pending.listen(jsonrpc.ParseID(acknowledgement.Child("_meta").Get(subscriptionKey)))
	}
}

// showList sends the client the part of a list that it may see.
func (c *Conversation) showList(list *toolList, modern bool) error {
	c.view.mu.Lock()
	defer c.view.mu.Unlock()
	visible, err := c.visible(list.names)
	if err != nil {
		c.view.unsure = true
		return fmt.Errorf("the decision service gave no answer: %s", status.Convert(err).Message())
	}
	for name, isVisible := range visible {
		c.view.remember(name, isVisible)
	}
	c.ToClient(list.rewrite(visible, modern))
	return nil
}

func (v *view) remember(name string, visible bool) {
	if _, known := v.shown[name]; !known {
		if v.remembered+len(name) > maxRemembered {
			v.unsure = true
			return
		}
		v.remembered += len(name)
	}
	v.shown[name] = visible
}

// visible has an entry for each of names.
func (c *Conversation) visible(names []string) (map[string]bool, error) {
	ctx, cancel := context.WithTimeout(c.ctx, c.Timeout)
	defer cancel()
	request := &gavelv1.FilterToolsRequest{Server: c.Server, Grant: c.Grant}
	visible := make(map[string]bool, len(names))
	for _, name := range names {
		request.Tools = append(request.Tools, &gavelv1.Tool{Name: name})
		visible[name] = false
	}
	response, err := c.Decisions.FilterTools(ctx, request)
	for _, tool := range response.GetTools() {
		visible[tool.GetName()] = true
	}
	return visible, err
}

// watchPolicy runs until the conversation ends. Each new watch starts with a message, so an edit
// made while the service was away is noticed too.
func (c *Conversation) watchPolicy() {
	for {
		ctx, cancel := context.WithCancel(c.ctx)
		stream, err := c.Decisions.WatchPolicy(ctx, &gavelv1.WatchPolicyRequest{Server: c.Server, Grant: c.Grant})
		for err == nil {
			if _, err = stream.Recv(); err == nil {
				err = c.announceChanges()
			}
		}
		cancel()
		select {
		case <-c.ctx.Done():
			return
		case <-time.After(rewatchAfter):
		}
	}
}

func (c *Conversation) announceChanges() error {
	c.view.mu.Lock()
	defer c.view.mu.Unlock()
	if len(c.view.shown) == 0 && !c.view.unsure {
		return nil
	}
	visible, err := c.visible(slices.Collect(maps.Keys(c.view.shown)))
	if err != nil || !c.view.unsure && maps.Equal(visible, c.view.shown) {
		return err
	}
	c.view.shown, c.view.unsure = visible, false

	if c.view.announces.Load() {
		c.ToClient(jsonrpc.Notification(methodListChanged, nil))
	}
	for _, listener := range c.pending.listeners() {
		params := map[string]map[string]jsontext.Value{"_meta": {subscriptionKey: listener.ID.Raw}}
		c.ToClient(jsonrpc.Notification(methodListChanged, jsonrpc.Encode(params)))
	}
	return nil
}
