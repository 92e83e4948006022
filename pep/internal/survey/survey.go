// Package survey is an MCP client on stdio that only lists tools.
package survey

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gavel-mcp/gavel/pep/internal/jsonrpc"
	"github.com/gavel-mcp/gavel/pep/internal/lines"
	"github.com/gavel-mcp/gavel/pep/internal/listing"
)

const (
	maxSize = 64 << 20

	opening       = `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"gavel","version":"1"}}`
	modernVersion = `"2026-07-28"`
)

type client struct {
	// session ends, with a cause, when the server has gone.
	session  context.Context
	patience time.Duration
	out      *lines.Writer
	replies  chan jsonrpc.Received
}

// List returns the tools of the server that serve relays to. serve must return when its context ends.
func List(ctx context.Context, patience time.Duration, serve func(ctx context.Context, in io.Reader, out io.Writer) error) ([]byte, error) {
	session, end := context.WithCancelCause(ctx)
	serverIn, out := io.Pipe()
	in, serverOut := io.Pipe()
	c := &client{session, patience, lines.NewWriter(out), make(chan jsonrpc.Received)}
	var running sync.WaitGroup
	defer running.Wait()
	defer end(nil)
	gone := make(chan error, 1)
	running.Go(func() {
		gone <- serve(session, serverIn, serverOut)
		_, _ = serverIn.Close(), serverOut.Close() // Closing a pipe cannot fail.
	})
	running.Go(func() {
		lines.EachFromServer(in, maxSize, c.hear)
		end(<-gone)
	})
	return c.list()
}

func (c *client) hear(m jsonrpc.Received) {
	switch id := m.Envelope.ID(); {
	case !id.Present():
	case m.Method() == "ping":
		go c.send(jsonrpc.Success(id, jsontext.Value("{}")))
	case m.Method() != "":
		go c.send(jsonrpc.Failure(id, &jsonrpc.Error{Code: jsonrpc.CodeNoMethod, Message: "Method not found"}))
	default:
		select {
		case c.replies <- m:
		case <-c.session.Done():
		}
	}
}

// send fails only once the server has gone, which ask is told of.
func (c *client) send(message []byte) { _, _ = c.out.WriteLine(message) }

func (c *client) ask(request jsonrpc.Message, text []byte) ([]byte, error) {
	c.send(text)
	for timeout := time.After(c.patience); ; {
		select {
		case reply := <-c.replies:
			if reply.Envelope.ID().Loose == request.ID.Loose {
				return reply.Text, nil
			}
		case <-timeout:
			return nil, fmt.Errorf("the MCP server did not answer %s within %v", request.Method, c.patience)
		case <-c.session.Done():
			return nil, context.Cause(c.session)
		}
	}
}

// list opens a legacy session if it can. An old server may not survive a modern request, while a modern one refuses initialize in good order.
func (c *client) list() ([]byte, error) {
	count := 0
	newID := func() jsonrpc.ID {
		count++
		return jsonrpc.ParseID(jsonrpc.Encode(count))
	}
	request := jsonrpc.Message{ID: newID(), Method: jsonrpc.MethodInitialize}
	reply, err := c.ask(request, jsonrpc.Request(request.ID, request.Method, jsontext.Value(opening)))
	if err != nil {
		return nil, err
	}
	var version jsontext.Value
	_, refused := listing.ResultOf(reply)
	if refused == nil {
		c.send(jsonrpc.Notification("notifications/initialized", nil))
	} else {
		version = jsontext.Value(modernVersion)
	}

	var definitions [][]byte
	size := 0
	for tools, err := range listing.Pages(jsonrpc.Object{{Name: jsonrpc.KeyVersion, Value: version}}, newID, c.ask) {
		if err != nil {
			return nil, explain(refused, err)
		}
		for _, tool := range tools {
			if definitions, size = append(definitions, tool.Value), size+len(tool.Value)+1; size >= maxSize {
				return nil, errors.New("the server's tools are larger than the limit of 64 MiB")
			}
		}
	}
	return slices.Concat([]byte("["), bytes.Join(definitions, []byte(",")), []byte("]")), nil
}

// explain takes the errors of initialize, which may be nil, and of the list.
func explain(opening, listed error) error {
	_, answered := errors.AsType[*listing.Refusal](listed)
	switch first, _ := errors.AsType[*listing.Refusal](opening); {
	case first == nil && answered:
		return fmt.Errorf("tools/list failed: %w", listed)
	case first == nil:
		return listed
	case !answered || first.Error() == listed.Error() || first.Code == jsonrpc.CodeInternal:
		return fmt.Errorf("initialize failed: %w", opening)
	}
	return fmt.Errorf("initialize failed: %w; and so did tools/list in the revision that needs none: %w", opening, listed)
}
