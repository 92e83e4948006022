package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// giveUp bounds each wait for another program.
const giveUp = 30 * time.Second

// bench is one run.
type bench struct {
	settings
	ctx       context.Context
	self, dir string
	running   []*process
}

// process is a program that the bench has started. It collects its own standard error.
type process struct {
	*exec.Cmd
	started time.Time
	stop    func()

	mu   sync.Mutex
	said bytes.Buffer
}

func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.said.Len() < 1<<20 {
		p.said.Write(text)
	}
	return len(text), nil
}

func (p *process) stderr() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.said.String()
}

// command has none of the user's own settings for Gavel or for traces, which could lead to a state that is in use.
func (b *bench) command(dir, program string, args ...string) *process {
	p := &process{Cmd: exec.CommandContext(b.ctx, program, args...)}
	p.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GAVEL_") || strings.HasPrefix(v, "OTEL_") })
	p.Env = append(p.Env, "XDG_STATE_HOME="+dir)
	p.Dir, p.Stderr, p.WaitDelay = dir, p, time.Second
	return p
}

func (b *bench) output(dir, program string, args ...string) (string, error) {
	p := b.command(dir, program, args...)
	out, err := p.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", args[0], err, p.stderr())
	}
	return strings.TrimSpace(string(out)), nil
}

func (b *bench) start(p *process) error {
	p.started = time.Now()
	if err := p.Start(); err != nil {
		return err
	}
	p.stop = sync.OnceFunc(func() {
		_ = p.Process.Signal(os.Interrupt) // It may have gone.
		defer time.AfterFunc(2*time.Second, func() { _ = p.Process.Kill() }).Stop()
		_ = p.Wait()
	})
	b.running = append(b.running, p)
	return nil
}

func (b *bench) stopAll() {
	for _, p := range slices.Backward(b.running) {
		p.stop()
	}
	b.running = nil
}

func (b *bench) await(p *process, happened func() bool) error {
	for deadline := time.Now().Add(giveUp); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) || b.ctx.Err() != nil {
			return fmt.Errorf("%s did not start: %s", p.Path, p.stderr())
		}
	}
	return nil
}

var listening = regexp.MustCompile(`listening address=(\S+) `)

// listener starts a program that says where it listens.
func (b *bench) listener(dir, program string, args ...string) (p *process, address string, err error) {
	p = b.command(dir, program, args...)
	if err = b.start(p); err == nil {
		err = b.await(p, func() bool { return listening.MatchString(p.stderr()) })
	}
	if err != nil {
		return nil, "", err
	}
	return p, listening.FindStringSubmatch(p.stderr())[1], nil
}

var errMissing = errors.New("it is not on PATH")

// outsider starts another project's server on a free port, which takes the place of PORT in args.
func (b *bench) outsider(dir, name string, args ...string) (p *process, address string, err error) {
	program, err := exec.LookPath(name)
	if err != nil {
		return nil, "", fmt.Errorf("this needs %s, and %w", name, errMissing)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, "", err
	}
	address = free.Addr().String()
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "PORT", strings.TrimPrefix(address, "127.0.0.1:"))
	}
	p = b.command(dir, program, args...)
	if err := errors.Join(free.Close(), b.start(p)); err != nil {
		return nil, "", err
	}
	return p, address, b.await(p, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

// memory returns a line of the process's status, in MiB. Only Linux tells; elsewhere it is zero.
func (p *process) memory(name string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	_, rest, _ := strings.Cut(string(status), name+":")
	number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	kib, _ := strconv.ParseFloat(number, 64)
	return kib / 1024
}

func (p *process) peakMemory() float64 { return p.memory("VmHWM") }
