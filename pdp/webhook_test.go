package pdp_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/gavel-mcp/gavel/pdp"
)

func TestTheWebhookIsSignedRetriedAndInert(t *testing.T) {
	var tries atomic.Int64
	bodies := make(chan string, 10)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		stamp, _, _ := strings.Cut(strings.TrimPrefix(r.Header.Get("Gavel-Signature"), "t="), ",")
		signature := hmac.New(sha256.New, []byte("s3cret"))
		fmt.Fprintf(signature, "%s.%s", stamp, body)
		if want := fmt.Sprintf("t=%s,v1=%x", stamp, signature.Sum(nil)); r.Header.Get("Gavel-Signature") != want || r.Header.Get("Content-Type") != "application/json" {
			t.Errorf("the headers are %v, want the signature %s", r.Header, want)
		}
		if tries.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
		} else {
			bodies <- string(body)
		}
	}))
	defer receiver.Close()
	s := open(t, regoPolicy, withRego(t, `require_approval contains input.args.card`), func(o *pdp.Options) {
		o.WebhookURL, o.WebhookSecret, o.ConsoleURL = receiver.URL, "s3cret", "https://gavel.example.com/"
	})
	const tool, arguments = "pay`<!channel>\n\u202e", `{"card": "4242x", "<https://evil.example|a>": 1}`
	id := s.call(tool, arguments).GetApprovalId()
	s.call(tool, arguments)

	body := <-bodies
	var message struct {
		Text string `json:"text"`
	}
	check(t, json.Unmarshal([]byte(body), &message))
	want := "Approval needed: `local` wants to call `pay\\u{60}\\u{3c}\\u{21}channel\\u{3e}\\u{a}\\u{202e}` on `default`, with " +
		"`\\u{3c}https\\u{3a}//evil.example\\u{7c}a\\u{3e}`, `card`.\n<https://gavel.example.com/approvals/" + id + "|Review request " + id + " in Gavel>"
	if check(t, s.Close()); message.Text != want || strings.Contains(body, "4242x") || strings.Contains(body, "<!") || tries.Load() != 2 {
		t.Errorf("after %d tries, got %s", tries.Load(), body)
	}
}
