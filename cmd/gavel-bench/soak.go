package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const (
	soakReadings = 20
	soakGrants   = 8
	// changeEvery is how often a grant is replaced and the policy edited.
	changeEvery = 500 * time.Millisecond
	// growth is how far the last quarter's median may be above the second's.
	growth = 1.2
)

// soak is a gateway with tokens, before a decision service with an access file.
type soak struct {
	*bench
	dir, metrics string
	// tokens has the grants in use, oldest first. They are named by number, and made have been.
	tokens atomic.Pointer[[]string]
	made   int
	// service and gateway are the two processes.
	service *process
	gateway *subject
}

func (s *soak) addGrant() (token string, err error) {
	s.made++
	return s.output(s.dir, s.gavel, "grant", "add", fmt.Sprint("g", s.made), "--access", "access.json", "--server", "bench=main")
}

func (s *soak) writePolicy() error {
	draft := filepath.Join(s.dir, "draft")
	return errors.Join(os.WriteFile(draft, policyText(usualTools, s.made), 0o600), os.Rename(draft, filepath.Join(s.dir, "main.json")))
}

func (s *soak) begin() error {
	var tokens []string
	for range soakGrants {
		token, err := s.addGrant()
		if err != nil {
			return err
		}
		tokens = append(tokens, token)
	}
	s.tokens.Store(&tokens)
	key, err := s.output(s.dir, s.gavel, "key", "add", "edge", "--role", "gateway", "--access", "access.json")
	if err := errors.Join(err, s.writePolicy()); err != nil {
		return err
	}
	var address string
	if s.service, address, err = s.listener(s.dir, s.gavel, "serve", "--policy", "main.json", "--access", "access.json", "--state", "state", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"); err != nil {
		return err
	}
	s.metrics = "http://" + regexp.MustCompile(`http=(\S+)`).FindStringSubmatch(s.service.stderr())[1] + "/metrics"
	_, server, err := s.listener(s.dir, s.self, "http-server")
	if err != nil {
		return err
	}
	p, gateway, err := s.listener(s.dir, "env", "GAVEL_TOKEN="+key, s.gavel, "proxy", "--pdp", address, "--server", "bench", "--listen", "127.0.0.1:0", "--upstream", "http://"+server)
	s.gateway = &subject{process: p, state: "state", call: func(n int64) error {
		// The newest may not have been loaded yet, and the oldest is about to be revoked.
		token := (*s.tokens.Load())[2+n%(soakGrants-5)]
		reply, err := post("http://"+gateway+"/mcp", mcpCall(n, ""), "Authorization", "Bearer "+token)
		if err != nil {
			return err
		}
		return checkReply(n, reply)
	}}
	return err
}

func (s *soak) change(ctx context.Context) (err error) {
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(changeEvery):
		}
		token, addErr := s.addGrant()
		s.tokens.Store(new(append(slices.Clone((*s.tokens.Load())[1:]), token)))
		_, err = s.output(s.dir, s.gavel, "grant", "revoke", fmt.Sprint("g", s.made-soakGrants), "--access", "access.json")
		err = errors.Join(addErr, err, s.writePolicy())
	}
	return err
}

var soakColumns = []string{"SERVICE MIB", "SERVICE GOROUTINES", "GATEWAY MIB"}

func (s *soak) read() ([]float64, error) {
	response, err := http.Get(s.metrics)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(response.Body)
	_, rest, _ := strings.Cut(string(text), "\ngo_goroutines ")
	number, _, _ := strings.Cut(rest, "\n")
	goroutines, parseErr := strconv.ParseFloat(number, 64)
	return []float64{s.service.memory("VmRSS"), goroutines, s.gateway.memory("VmRSS")}, errors.Join(err, parseErr, response.Body.Close())
}

func (b *bench) runSoak(out io.Writer) (err error) {
	defer b.stopAll()
	s := &soak{bench: b, dir: b.dir}
	if err := s.begin(); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(b.ctx)
	changing := make(chan error)
	go func() { changing <- s.change(ctx) }()
	defer func() {
		stop()
		err = errors.Join(err, <-changing)
	}()

	fmt.Fprintf(out, "CALLS/S  %s\n", strings.Join(soakColumns, "  "))
	columns := make([][]float64, len(soakColumns))
	for range soakReadings {
		taken, err := s.gateway.drive(inFlight, b.soak/soakReadings)
		values, readErr := s.read()
		if err := errors.Join(err, readErr); err != nil {
			return err
		}
		fmt.Fprintf(out, "%7.0f", taken.perSecond)
		for i, value := range values {
			columns[i] = append(columns[i], value)
			fmt.Fprintf(out, "  %*.0f", len(soakColumns[i]), value)
		}
		fmt.Fprintln(out)
	}
	for i, values := range columns {
		early, late := median(values[soakReadings/4:soakReadings/2]), median(values[3*soakReadings/4:])
		if fmt.Fprintf(out, "%s: %.0f in the second quarter, %.0f in the last\n", soakColumns[i], early, late); late > growth*early {
			err = errors.Join(err, fmt.Errorf("%s has grown", soakColumns[i]))
		}
	}
	return errors.Join(err, b.audit(s.gateway))
}
