package bridge

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gavel-mcp/gavel/pep/internal/jsonrpc"
	"github.com/gavel-mcp/gavel/pep/internal/sse"
)

const (
	keyCapabilities = "io.modelcontextprotocol/clientCapabilities"
	maxPages        = 1000
)

type listParams struct {
	Cursor jsontext.Value            `json:"cursor,omitzero"`
	Meta   map[string]jsontext.Value `json:"_meta"`
}

// learnParams lists the server's tools if the client has not, since only a tool's schema says which
// arguments must travel in headers too. If that fails, the server will say what the call lacks.
func (b *Bridge) learnParams(ctx context.Context, call jsonrpc.Message) {
	known := b.guard.Params
	if known.Knows(call.Tool) {
		return
	}
	if arguments, _ := jsonrpc.ReadObject(call.Arguments); len(arguments) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, b.guard.Timeout)
	defer cancel()
	select {
	case b.listing <- struct{}{}:
		defer func() { <-b.listing }()
	case <-ctx.Done():
		return
	}

	params := listParams{Meta: map[string]jsontext.Value{jsonrpc.KeyVersion: call.Meta.Get(jsonrpc.KeyVersion), keyCapabilities: jsontext.Value("{}")}}
	for page := 0; page < maxPages && !known.Knows(call.Tool); page++ {
		result := b.listPage(ctx, params)
		tools, err := jsonrpc.ReadArray(result.Get("tools"))
		if err != nil {
			return
		}
		for _, tool := range tools {
			definition, _ := jsonrpc.ReadObject(tool.Value)
			name, _ := jsonrpc.Text(definition.Get("name"))
			known.Learn(name, tool.Value)
		}
		if params.Cursor = result.Get("nextCursor"); params.Cursor.Kind() != '"' && !known.Knows(call.Tool) {
			known.Learn(call.Tool, nil) // It is not listed, so asking again would not help.
		}
	}
}

// listPage returns the result, or nil. Nothing of it goes to the client.
func (b *Bridge) listPage(ctx context.Context, params listParams) jsonrpc.Object {
	text := jsonrpc.Request(jsonrpc.RandomID(), jsonrpc.MethodList, jsonrpc.Encode(params))
	m, fault := jsonrpc.ReadClient(text)
	if fault != nil {
		return nil
	}
	response, err := b.server.Do(ctx, b.post(m, text))
	if err != nil {
		return nil
	}
	defer response.Close()
	for event := (sse.Event{Data: response.Body}); err == nil; event, err = response.Events.Next() {
		for _, reply := range event.Messages() {
			if reply.Envelope.ID().Exact == m.ID.Exact {
				return reply.Envelope.Child("result")
			}
		}
		if response.Events == nil {
			break
		}
	}
	return nil
}
