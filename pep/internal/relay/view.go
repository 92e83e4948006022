package relay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

const (
	// maxRemembered bounds the bytes of tool names that a view holds.
	maxRemembered = 1 << 20
	rewatchAfter  = 500 * time.Millisecond
)

// view is what clients have been shown of the server's tools, so that they can be told when a
// policy edit changes that. It is the guard's, because a modern client lists and listens in
// requests that nothing ties together.
type view struct {
	// changes counts the edits that changed the view.
	changes atomic.Uint64
	// asking is shared by lists, and keeps one that the old policy filtered from being remembered
	// after the check that the new policy caused.
	asking sync.RWMutex

	mu sync.Mutex
	// shown has every tool that was listed, and whether it was visible.
	shown      map[string]bool
	remembered int
	// unsure is set when some client's tools may differ from shown.
	unsure   bool
	watchers map[*Feed]struct{}
}

// show returns which tools of a list the caller may see.
func (g *Guard) show(list *toolList) (map[string]bool, error) {
	g.view.asking.RLock()
	defer g.view.asking.RUnlock()
	visible, err := g.visible(g.ctx, list.names)

	g.view.mu.Lock()
	defer g.view.mu.Unlock()
	if err != nil {
		g.view.unsure = true
		if refusesCaller(err) || status.Code(err) == codes.FailedPrecondition {
			return nil, errors.New(strings.TrimSuffix(status.Convert(err).Message(), "."))
		}
		return nil, fmt.Errorf("the decision service gave no answer: %s", status.Convert(err).Message())
	}
	for i, name := range list.names {
		// A refusal over a hidden tool's headers would show part of its schema.
		if g.view.remember(name, visible[name]); visible[name] {
			g.Params.Learn(name, list.tools[i].Value)
		}
	}
	return visible, nil
}

// remember keeps what a known tool was first shown as, since other clients still see it so.
func (v *view) remember(name string, visible bool) {
	was, known := v.shown[name]
	switch {
	case known:
		v.unsure = v.unsure || was != visible
	case v.remembered+len(name) > maxRemembered:
		v.unsure = true
	default:
		v.remembered += len(name)
		v.shown[name] = visible
	}
}

// visible has an entry for each of names.
func (g *Guard) visible(ctx context.Context, names []string) (map[string]bool, error) {
	ctx, cancel := context.WithTimeout(ctx, g.Timeout)
	defer cancel()
	request := &gavelv1.FilterToolsRequest{Server: g.Server, Grant: g.Grant}
	visible := make(map[string]bool, len(names))
	for _, name := range names {
		request.Tools = append(request.Tools, &gavelv1.Tool{Name: name})
		visible[name] = false
	}
	response, err := g.Decisions.FilterTools(ctx, request)
	for _, tool := range response.GetTools() {
		visible[tool.GetName()] = true
	}
	return visible, err
}

// watchPolicy runs until ctx ends, and calls broken after each watch that fails. A new watch starts
// with a message, so an edit made while the service was away is noticed too.
func (g *Guard) watchPolicy(ctx context.Context, token string, broken func(error)) {
	for {
		watching, cancel := context.WithCancel(ctx)
		stream, err := g.Decisions.WatchPolicy(watching, &gavelv1.WatchPolicyRequest{Server: g.Server, Grant: g.Grant, Token: token})
		for err == nil {
			if _, err = stream.Recv(); err == nil {
				g.turnedAway.Store(false)
				err = g.checkView()
			}
		}
		if cancel(); ctx.Err() == nil {
			broken(err)
		}
		select {
		case <-ctx.Done():
			return
		// The jitter keeps the clients of a replica that has gone from all coming back at once.
		case <-time.After(rewatchAfter/2 + rand.N(rewatchAfter)):
		}
	}
}

// checkView holds asking, so nothing else reads or writes shown and unsure.
func (g *Guard) checkView() error {
	v := &g.view
	v.asking.Lock()
	defer v.asking.Unlock()
	if len(v.shown) == 0 && !v.unsure {
		return nil
	}
	visible, err := g.visible(g.ctx, slices.Collect(maps.Keys(v.shown)))
	if err != nil || !v.unsure && maps.Equal(visible, v.shown) {
		return err
	}
	v.shown, v.unsure = visible, false
	v.changes.Add(1)

	v.mu.Lock()
	defer v.mu.Unlock()
	for feed := range v.watchers {
		// Each in a goroutine, so that a client that does not read holds up no other.
		if !feed.due.Swap(true) {
			g.workers.Go(feed.announce)
		}
	}
	return nil
}
