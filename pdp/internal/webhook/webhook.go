// Package webhook announces requests for approval. docs/approvals.md gives the message and its signature.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/gavel-mcp/gavel/pdp/internal/approval"
)

const (
	maxUndelivered = 256
	answerTime     = 10 * time.Second
	// announceEvery paces a grant that has made as many requests as it may have pending, as by cancelling each.
	announceEvery = 10 * time.Second
	// The wait doubles from firstRetry to lastRetry.
	firstRetry = time.Second
	lastRetry  = time.Minute
	maxTries   = 8
	// closeTime is how long a delivery may go on at shutdown.
	closeTime = 2 * time.Second
)

// Sender posts to one URL, and never makes a call wait. It is safe for concurrent use.
type Sender struct {
	url, secret string
	console     *url.URL
	logger      *slog.Logger
	client      *http.Client
	queue       chan announcement
	paces       *lru.Cache[string, *rate.Limiter]
}

type announcement struct {
	request approval.Request
	body    []byte
}

// New returns a sender, which needs Run. No error and no log line has the address, which is often a secret.
func New(address, secret string, console *url.URL, logger *slog.Logger) (*Sender, error) {
	switch parsed, err := url.Parse(strings.TrimSpace(address)); {
	case err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "":
		return nil, errors.New("the webhook's URL must start with https:// or http://")
	case secret == "":
		return nil, errors.New("the webhook needs a secret to sign with; set GAVEL_WEBHOOK_SECRET")
	case console == nil:
		return nil, errors.New("the webhook needs a console to link to; give --console-url")
	}
	client := &http.Client{
		Transport: http.DefaultTransport.(*http.Transport).Clone(), Timeout: answerTime,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	paces, _ := lru.New[string, *rate.Limiter](approval.MaxPending) // Fails only for a size below 1.
	return &Sender{strings.TrimSpace(address), secret, console, logger, client, make(chan announcement, maxUndelivered), paces}, nil
}

// Announce takes the names of the call's arguments. Their values never leave.
func (s *Sender) Announce(r approval.Request, argumentNames []string) {
	pace := rate.NewLimiter(rate.Every(announceEvery), approval.MaxPerGrant)
	if known, found, _ := s.paces.PeekOrAdd(r.Grant, pace); found {
		pace = known
	}
	if !pace.Allow() {
		s.logger.Warn("a request for approval was not announced: its grant makes too many", "approval", r.ID, "grant", r.Grant)
		return
	}
	select {
	case s.queue <- announcement{r, message(r, argumentNames, s.console.JoinPath("approvals", r.ID).String())}:
	default:
		s.logger.Error("a request for approval was not announced: too many wait for the webhook", "approval", r.ID)
	}
}

// Run delivers until ctx ends.
func (s *Sender) Run(ctx context.Context) {
	posting, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer s.client.CloseIdleConnections()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(closeTime, stop) })()
	var deliveries sync.WaitGroup
	defer deliveries.Wait()
	slots := make(chan struct{}, maxUndelivered)
	for ctx.Err() == nil || len(s.queue) > 0 {
		select {
		case a := <-s.queue:
			slots <- struct{}{}
			deliveries.Go(func() {
				defer func() { <-slots }()
				if err := s.deliver(posting, ctx.Done(), a); err != nil {
					s.logger.Error("a request for approval was not announced", "approval", a.request.ID, "cause", err)
				}
			})
		case <-ctx.Done():
		}
	}
}

func (s *Sender) deliver(ctx context.Context, closing <-chan struct{}, a announcement) error {
	deadline := time.Now().Add(a.request.Expires.Sub(a.request.Created))
	for try, wait := 1, firstRetry; ; try, wait = try+1, min(2*wait, lastRetry) {
		asked, again, err := s.post(ctx, a)
		if wait = max(wait, asked); !again || try == maxTries || time.Now().Add(wait).After(deadline) {
			return err
		}
		select {
		case <-time.After(wait):
		case <-closing:
			return err
		}
	}
}

// post also returns whether another try could succeed, and how long the receiver has asked to be left alone.
func (s *Sender) post(ctx context.Context, a announcement) (wait time.Duration, again bool, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(a.body))
	if err != nil {
		return 0, false, errors.Unwrap(err)
	}
	now, signature := time.Now().Unix(), hmac.New(sha256.New, []byte(s.secret))
	fmt.Fprintf(signature, "%d.%s", now, a.body)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Gavel-Signature", fmt.Sprintf("t=%d,v1=%x", now, signature.Sum(nil)))
	response, err := s.client.Do(request)
	if err != nil {
		return 0, true, errors.Unwrap(err) // Without the URL.
	}
	_ = response.Body.Close() // Only the status matters.
	code := response.StatusCode
	if code/100 == 2 {
		return 0, false, nil
	}
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	return time.Duration(seconds) * time.Second, code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout, fmt.Errorf("the webhook answered with status %d", code)
}
