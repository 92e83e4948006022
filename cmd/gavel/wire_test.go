package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// puppetMain is a server that the test plays itself, over the loopback address that it is given.
// It exits with status 3 when the test hangs up.
func puppetMain() {
	conn, err := net.Dial("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		_, _ = io.Copy(conn, os.Stdin)
		os.Exit(0)
	}()
	_, _ = io.Copy(os.Stdout, conn)
	os.Exit(3)
}

// peer is the client or the server, as raw lines.
type peer struct {
	t     *testing.T
	out   io.WriteCloser
	lines chan string
}

func newPeer(t *testing.T, in io.Reader, out io.WriteCloser) *peer {
	t.Helper()
	p := &peer{t, out, make(chan string, 1000)}
	go func() {
		defer close(p.lines)
		reader := bufio.NewReader(in)
		for line, err := reader.ReadString('\n'); err == nil; line, err = reader.ReadString('\n') {
			p.lines <- strings.TrimSuffix(line, "\n")
		}
	}()
	return p
}

func (p *peer) send(lines ...string) {
	p.t.Helper()
	_, err := io.WriteString(p.out, strings.Join(lines, "\n")+"\n")
	check(p.t, err)
}

func (p *peer) next() string {
	p.t.Helper()
	select {
	case line, open := <-p.lines:
		if !open {
			p.t.Fatal("the stream ended")
		}
		return line
	case <-time.After(giveUp):
		p.t.Fatal("no message came")
		return ""
	}
}

// gets checks the next line, byte for byte.
func (p *peer) gets(want string) {
	p.t.Helper()
	if got := p.next(); got != want {
		p.t.Fatalf("got  %.500s\nwant %.500s", got, want)
	}
}

// getsLike checks the next line against a pattern in which … stands for any text.
func (p *peer) getsLike(pattern string) {
	p.t.Helper()
	got := p.next()
	rest := got
	for part := range strings.SplitSeq(pattern, "…") {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			p.t.Fatalf("got  %.500s\nwant %.500s", got, pattern)
		}
	}
}

// wire is a running "gavel proxy" with the test on both sides.
type wire struct {
	*home
	proxy          *exec.Cmd
	client, server *peer
}

func (h *home) wire(flags ...string) *wire {
	h.t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(h.t, err)
	defer listener.Close()
	w := h.proxy(append(flags, "--", "puppet", listener.Addr().String())...)
	check(h.t, listener.SetDeadline(time.Now().Add(giveUp)))
	conn, err := listener.Accept()
	check(h.t, err)
	h.t.Cleanup(func() { _ = conn.Close() })
	w.server = newPeer(h.t, conn, conn)
	return w
}

// proxy starts "gavel proxy" with the test as its client.
func (h *home) proxy(args ...string) *wire {
	h.t.Helper()
	w := &wire{home: h, proxy: h.gavel(append([]string{"proxy"}, args...)...)}
	in, err := w.proxy.StdinPipe()
	check(h.t, err)
	out, err := w.proxy.StdoutPipe()
	check(h.t, err)
	check(h.t, w.proxy.Start())
	h.t.Cleanup(func() { _, _ = in.Close(), w.proxy.Wait() })
	w.client = newPeer(h.t, out, in)
	return w
}

func (w *wire) exitsWith(status int) {
	w.t.Helper()
	defer time.AfterFunc(giveUp, func() { _ = w.proxy.Process.Kill() }).Stop()
	if err := w.proxy.Wait(); w.proxy.ProcessState.ExitCode() != status {
		w.t.Fatalf("the proxy ended with %v, want status %d", err, status)
	}
}

// up checks that a message reaches the server unchanged, and down that one reaches the client so.
func (w *wire) up(message string) {
	w.t.Helper()
	w.client.send(message)
	w.server.gets(message)
}

func (w *wire) down(message string) {
	w.t.Helper()
	w.server.send(message)
	w.client.gets(message)
}

// quiet shows that nothing else has reached either side, and that the conversation goes on.
func (w *wire) quiet() {
	w.t.Helper()
	w.up(request(`"quiet"`, "ping", "{}"))
	w.down(result(`"quiet"`, "{}"))
}

func request(id, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`, id, method, params)
}

func call(id, tool string) string { return request(id, "tools/call", `{"name":"`+tool+`"}`) }

func result(id, body string) string { return `{"jsonrpc":"2.0","id":` + id + `,"result":` + body + `}` }

// failure is a pattern for getsLike. An empty id means that there must be none.
func failure(id string, code int, message string) string {
	if id != "" {
		id = `"id":` + id + ","
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0",%s"error":{"code":%d,"message":"…%s`, id, code, message)
}

// eachDeployment runs a test with the policy embedded, and with it behind "gavel serve".
func eachDeployment(t *testing.T, policy string, test func(w *wire), flags ...string) {
	t.Helper()
	t.Run("embedded", func(t *testing.T) {
		test(newHome(t, policy).wire(append([]string{"--policy", "policy.json"}, flags...)...))
	})
	t.Run("remote", func(t *testing.T) {
		h := newHome(t, policy)
		address, _ := h.serve("127.0.0.1:0")
		test(h.wire(append([]string{"--pdp", address, "--server", "s"}, flags...)...))
	})
}
