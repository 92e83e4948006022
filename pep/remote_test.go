package pep_test

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gavel-mcp/gavel/pep"
)

func TestNothingFollowsInitializeUntilTheClientHasItsReply(t *testing.T) {
	pinged := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // The client sees any failure.
		id := "0"
		if strings.Contains(string(body), "ping") {
			id = "1"
			close(pinged)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":`+id+`,"result":{}}`)
	}))
	defer server.Close()
	in := strings.NewReader(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{}}` + "\n" + `{"jsonrpc":"2.0","id":1,"method":"ping"}`)
	replies, out := io.Pipe()
	go func() {
		proxy := pep.New(refuseAll{}, pep.Options{Logger: slog.New(slog.DiscardHandler)})
		out.CloseWithError(proxy.ServeStdioRemote(t.Context(), in, out, pep.Remote{URL: server.URL}))
	}()

	_, err := replies.Read(make([]byte, 1)) // The proxy is now in the middle of writing the reply.
	check(t, err)
	select {
	case <-pinged:
		t.Error("the ping went out, so its reply could have come first")
	case <-time.After(200 * time.Millisecond):
	}
	rest, err := io.ReadAll(replies)
	if first, second, _ := strings.Cut(string(rest), "\n"); err != nil || !strings.Contains(first, `"id":0,"result"`) || !strings.Contains(second, `"id":1,"result"`) {
		t.Errorf("got %q, %v", rest, err)
	}
}
