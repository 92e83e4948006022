package pep

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"time"

	"github.com/gavel-mcp/gavel/pep/internal/child"
	"github.com/gavel-mcp/gavel/pep/internal/jsonrpc"
	"github.com/gavel-mcp/gavel/pep/internal/lines"
	"github.com/gavel-mcp/gavel/pep/internal/relay"
)

const (
	// answerTime is how long a server gets to answer what it was asked before the client's input ended.
	answerTime = 10 * time.Second
	// leaveTime is how long, once told to stop, the proxy waits for a client to read its last words.
	leaveTime = 3 * time.Second
)

// ServeStdio starts server and relays one session between it and the client on in and out. It
// ends when in ends, the server exits or ctx ends, and the server's whole process group ends with it.
//
// It sets the server's Stdin, Stdout and SysProcAttr. What the server prints that is not a
// message goes to its Stderr, which must be nil, a file, or safe for concurrent use.
// A read of in may still be under way when it returns.
//
// The status is the server's own, or 0 if the proxy had to stop a server that it no longer needed.
func (p *Proxy) ServeStdio(ctx context.Context, in io.Reader, out io.Writer, server *exec.Cmd) (status int, err error) {
	process, err := child.Start(server)
	if err != nil {
		return 0, fmt.Errorf("starting the MCP server: %w", err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	conversation := p.converse(process, out, server.Stderr, stop)

	clientDone, serverDone := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(clientDone)
		readMessages(in, p.options.MaxClientMessage, conversation.FromClient, conversation.ClientTooLarge)
		p.finishRequests(ctx, conversation, process)
	}()
	go func() {
		defer close(serverDone)
		limit := p.options.MaxServerMessage
		readMessages(process, limit, conversation.FromServer, func(o *jsonrpc.Outline) { conversation.ServerTooLarge(o, limit) })
	}()

	wanted := false
	select {
	case <-clientDone:
	case <-ctx.Done():
	case <-process.Exited():
	case <-serverDone:
		wanted = true
	}
	status, signalled := process.Stop(ctx, serverDone)
	cause := fmt.Sprintf("exited with status %d", status)
	if signalled {
		cause = "was stopped"
		if !wanted {
			status = 0
		}
	}
	waitOrLeave(ctx, func() {
		<-serverDone
		conversation.Close(cause)
	})
	return status, nil
}

func (p *Proxy) converse(server, client, stderr io.Writer, clientGone func()) *relay.Conversation {
	if stderr == nil {
		stderr = io.Discard
	}
	toClient, noise := lines.NewWriter(client), lines.NewWriter(stderr)
	return relay.Start(relay.Config{
		Decisions:        p.decisions,
		Server:           p.options.Server,
		Grant:            p.options.Grant,
		Session:          rand.Text(),
		Timeout:          p.options.DecisionTimeout,
		MaxClientMessage: p.options.MaxClientMessage,
		Logger:           p.options.Logger,
		ToServer:         lines.NewWriter(server).WriteLine,
		Noise:            func(line []byte) { _, _ = noise.WriteLine(line) },
		ToClient: func(message []byte) {
			if _, err := toClient.WriteLine(message); err != nil {
				clientGone()
			}
		},
	})
}

func readMessages(in io.Reader, limit int, take func([]byte), tooLarge func(*jsonrpc.Outline)) {
	reader := lines.NewReader(in, limit)
	for {
		var outline jsonrpc.Outline
		switch line, err := reader.Next(outline.Add); {
		case errors.Is(err, lines.ErrTooLong):
			tooLarge(&outline)
		case err != nil:
			return
		case len(bytes.TrimSpace(line)) > 0:
			take(line)
		}
	}
}

// finishRequests lets a client that has said everything, such as a script, get its answers.
func (p *Proxy) finishRequests(ctx context.Context, conversation *relay.Conversation, process *child.Process) {
	deciding, cancel := context.WithTimeout(ctx, p.options.DecisionTimeout+time.Second)
	defer cancel()
	conversation.Flush(deciding)
	process.CloseInput()
	answering, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	conversation.Answered(answering)
}

// waitOrLeave runs work, which may block on a client that does not read, and gives up on it soon
// after ctx has ended.
func waitOrLeave(ctx context.Context, work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	select {
	case <-done:
	case <-ctx.Done():
		select {
		case <-done:
		case <-time.After(leaveTime):
		}
	}
}
