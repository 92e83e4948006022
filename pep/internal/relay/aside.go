package relay

import (
	"bytes"
	"context"
	"errors"

	"github.com/gavel-mcp/gavel/pep/internal/jsonrpc"
)

// ask is the duplex's [Ask]. The request takes a client's way to the server, and divert takes the reply off its way back.
func (d *Duplex) ask(ctx context.Context, request jsonrpc.Message, text []byte) ([]byte, error) {
	replies := make(chan []byte, 1)
	d.asked.Store(request.ID.Exact, replies)
	defer d.asked.Delete(request.ID.Exact)
	o, fault := d.Admit(request, text)
	if fault != nil {
		return nil, errors.New(fault.Message)
	}
	defer d.pending.take(o.Request, true)
	d.outbox.postIfRoom(func() { d.send(o) })
	select {
	case reply := <-replies:
		return reply, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// divert keeps from the client every reply to a request of the proxy's own, late ones included.
func (d *Duplex) divert(toClient func([]byte)) func([]byte) {
	return func(message []byte) {
		if prefix := []byte(d.guard.ownPrefix); d.guard.ownRequests.Load() > 0 && bytes.Contains(message, prefix) {
			if envelope, _ := jsonrpc.OutlineOf(message).Envelope(); envelope.IsResponse() && bytes.Contains(envelope.ID().Raw, prefix) {
				if replies, waiting := d.asked.LoadAndDelete(envelope.ID().Exact); waiting {
					replies.(chan []byte) <- bytes.Clone(message)
				}
				return
			}
		}
		toClient(message)
	}
}
