package inprocess

import (
	"cmp"
	"context"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// pipe is what the two ends of a server-streaming call share.
type pipe struct {
	ctx       context.Context
	responses chan any
}

func (p pipe) Context() context.Context { return p.ctx }

type clientStream struct {
	pipe
	handle func(grpc.ServerStream) error
	// end is set before responses is closed.
	end error
}

// SendMsg starts the handler with the call's one request.
func (s *clientStream) SendMsg(request any) error {
	go func() {
		s.end = cmp.Or(s.handle(serverStream{s.pipe, request}), io.EOF)
		close(s.responses)
	}()
	return nil
}

func (s *clientStream) RecvMsg(into any) error {
	response, open := <-s.responses
	if !open {
		return s.end
	}
	return copyMessage(into, response)
}

func (*clientStream) Header() (metadata.MD, error) { return metadata.MD{}, nil }
func (*clientStream) Trailer() metadata.MD         { return metadata.MD{} }
func (*clientStream) CloseSend() error             { return nil }

type serverStream struct {
	pipe
	request any
}

func (s serverStream) RecvMsg(into any) error { return copyMessage(into, s.request) }

func (s serverStream) SendMsg(response any) error {
	select {
	case s.responses <- response:
		return nil
	case <-s.ctx.Done():
		return status.FromContextError(s.ctx.Err()).Err()
	}
}

func (serverStream) SetHeader(metadata.MD) error  { return nil }
func (serverStream) SendHeader(metadata.MD) error { return nil }
func (serverStream) SetTrailer(metadata.MD)       {}
