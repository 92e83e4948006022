// Package redis keeps totals, blocks and the history in Redis or Valkey: one node, Sentinel or
// Cluster. Every key has one hash tag, so a script can change them together. docs/state.md lists them.
package redis

import (
	"context"
	"crypto/tls"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
)

// answerTime is how long a call waits for the server before it is refused.
const answerTime = 2 * time.Second

var (
	//go:embed lua/prelude.lua
	prelude string
	//go:embed lua/check.lua
	checkSource string

	checkScript = script(checkSource)

	errSilent = fmt.Errorf("Redis gave no answer within %v", answerTime) //nolint:staticcheck // It is a name.
)

func script(source string) *rueidis.Lua { return rueidis.NewLuaScript(prelude + source) }

// Store implements the stores of packages counter, block and history.
type Store struct {
	options rueidis.ClientOption
	prefix  string
	now     func() time.Time

	client atomic.Pointer[rueidis.Client]
	// outage is set while the server is not connected or is silent. Then one caller at a time holds
	// probing and tries it, and the others are refused at once, so that they do not pile up.
	outage  atomic.Pointer[error]
	probing sync.Mutex
	closed  bool
}

// Open fails for what only an operator can mend, such as a wrong password. A server that is merely
// away is tried again at each use. trust may be nil. So may now: the server's clock then picks the windows.
func Open(address string, trust func() *tls.Config, now func() time.Time) (*Store, error) {
	options, tag, err := parseURL(address, trust)
	if err != nil {
		return nil, err
	}
	s := &Store{options: options, prefix: "{" + tag + "}:", now: now}
	if err := s.connect(); err != nil {
		if s.outage.Store(&err); isMistake(err) {
			return nil, fmt.Errorf("opening the state at %s: %w", options.InitAddress[0], err)
		}
	}
	return s, nil
}

type unusableError struct{ error }

func isMistake(err error) bool {
	_, unusable := errors.AsType[unusableError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return unusable || untrusted || slices.ContainsFunc([]string{"NOAUTH", "WRONGPASS", "NOPERM", "DB index"}, func(word string) bool {
		return strings.Contains(err.Error(), word)
	})
}

func (s *Store) connect() error {
	client, err := rueidis.NewClient(s.options)
	if err != nil {
		return explain(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), answerTime)
	defer cancel()
	if err := s.script(checkScript, nil)(ctx, client).Error(); err != nil {
		client.Close()
		return explain(err)
	}
	s.client.Store(&client)
	return nil
}

func explain(err error) error {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		return errSilent
	}
	if reply, ok := rueidis.IsRedisErr(err); ok {
		if cause, found := strings.CutPrefix(reply.Error(), "UNUSABLE "); found {
			return unusableError{errors.New(cause)}
		}
	}
	return err
}

// Close lets go of the connections.
func (s *Store) Close() error {
	s.probing.Lock()
	defer s.probing.Unlock()
	s.closed = true
	if client := s.client.Load(); client != nil {
		(*client).Close()
	}
	return nil
}

type command func(context.Context, rueidis.Client) rueidis.RedisResult

// script puts what the prelude reads before keys and args.
func (s *Store) script(lua *rueidis.Lua, keys []string, args ...string) command {
	var now string
	if s.now != nil {
		now = number(s.now().Unix())
	}
	return func(ctx context.Context, client rueidis.Client) rueidis.RedisResult {
		return lua.Exec(ctx, client, append([]string{s.prefix + "format"}, keys...), append([]string{now}, args...))
	}
}

// do waits for the reply whatever happens to ctx meanwhile, so that the caller knows what was charged.
func (s *Store) do(ctx context.Context, send command) rueidis.RedisResult {
	if ctx.Err() != nil {
		return rueidis.NewErrorResult(ctx.Err())
	}
	if cause := s.outage.Load(); cause != nil {
		if !s.probing.TryLock() {
			return rueidis.NewErrorResult(*cause)
		}
		defer s.probing.Unlock()
		if s.closed {
			return rueidis.NewErrorResult(rueidis.ErrClosing)
		}
		if s.client.Load() == nil {
			if err := s.connect(); err != nil {
				s.outage.Store(&err)
				return rueidis.NewErrorResult(err)
			}
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerTime)
	defer cancel()
	result := send(ctx, *s.client.Load())
	err := explain(result.Error())
	if errors.Is(err, errSilent) {
		s.outage.Store(&err)
	} else {
		s.outage.Store(nil)
	}
	if err != nil {
		return rueidis.NewErrorResult(err)
	}
	return result
}

func number[N ~int64](n N) string { return strconv.FormatInt(int64(n), 10) }

func parseNumbers(texts []string) (numbers []int64, err error) {
	numbers = make([]int64, len(texts))
	for i := 0; i < len(texts) && err == nil; i++ {
		numbers[i], err = strconv.ParseInt(texts[i], 10, 64)
	}
	return numbers, err
}

// joinNames and splitNames write a list of any names as one, for a key or a field.
func joinNames(names ...string) string {
	escaped := make([]string, len(names))
	for i, name := range names {
		escaped[i] = url.QueryEscape(name)
	}
	return strings.Join(escaped, ":")
}

func splitNames(joined string, into ...*string) (err error) {
	names := strings.Split(joined, ":")
	if len(names) != len(into) {
		return fmt.Errorf("%.100q was not written by Gavel", joined)
	}
	for i := 0; i < len(names) && err == nil; i++ {
		*into[i], err = url.QueryUnescape(names[i])
	}
	return err
}
