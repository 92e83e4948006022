package main

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/gavel-mcp/gavel/pdp"
)

// target is the decision service that a command uses: an embedded one, or one at an address.
type target struct {
	pdp.Options
	address string
}

func (t *target) embeddedFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&t.Policy, "policy", "", "the policy `file`")
	cmd.Flags().StringVar(&t.State, "state", "", "the `folder` for totals and the decision log (default: gavel in the user's state folder)")
}

func (t *target) flags(cmd *cobra.Command) {
	t.embeddedFlags(cmd)
	cmd.Flags().StringVar(&t.address, "pdp", "", "ask the \"gavel serve\" at this `address`, in place of --policy and --state")
}

// connection is a way to a decision service. Closing it stops one that is embedded.
type connection struct {
	grpc.ClientConnInterface
	Close func() error
}

// connect is for commands that decide calls, and so need a policy.
func (t *target) connect() (connection, error) {
	if t.Policy == "" && t.address == "" {
		return connection{}, errors.New("give a policy with --policy FILE, or a running service with --pdp ADDRESS")
	}
	return t.reach()
}

// connectToState is for commands that only look at what has been stored.
func (t *target) connectToState() (connection, error) {
	if t.State != "" && t.address == "" {
		dir, err := stateFolder(t.State)
		if err != nil {
			return connection{}, err
		}
		if _, err := os.Stat(dir); err != nil {
			return connection{}, fmt.Errorf("there is no state to read: %w", err)
		}
	}
	return t.reach()
}

func (t *target) reach() (connection, error) {
	if t.address == "" {
		embedded, err := t.open()
		if err != nil {
			return connection{}, err
		}
		return connection{embedded.Conn(), embedded.Close}, nil
	}
	if t.Policy != "" || t.State != "" {
		return connection{}, errors.New("the service at --pdp has its own policy and state; leave out --policy and --state")
	}
	if err := checkLoopback("--pdp", t.address); err != nil {
		return connection{}, err
	}
	remote, err := grpc.NewClient("passthrough:///"+t.address,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		// Calls are refused while the service is away, so notice its return soon.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		}),
	)
	if err != nil {
		return connection{}, err
	}
	return connection{remote, remote.Close}, nil
}

func (t *target) open() (embedded *pdp.PDP, err error) {
	if t.State, err = stateFolder(t.State); err != nil {
		return nil, err
	}
	if t.Policy, err = expandHome(t.Policy); err != nil {
		return nil, err
	}
	embedded, err = pdp.Open(t.Options)
	if missing, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrNotExist) && !filepath.IsAbs(missing.Path) {
		here, _ := os.Getwd()
		err = fmt.Errorf("%w (in %s; an MCP client's configuration needs the absolute path)", err, here)
	}
	return embedded, err
}

// checkLoopback keeps a service that authenticates nobody, and encrypts nothing, on one machine.
func checkLoopback(flag, address string) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("%s takes one address, such as %s, not %q", flag, defaultListen, address)
	}
	if !isLoopback(host) {
		return fmt.Errorf("%s %q is not a loopback address, and the decision service has no access control; use 127.0.0.1, [::1] or localhost", flag, address)
	}
	return nil
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func stateFolder(flag string) (string, error) {
	switch xdg := os.Getenv("XDG_STATE_HOME"); {
	case strings.Contains(flag, "://"):
		return "", errors.New("--state takes a folder; this version of Gavel has no store at a URL")
	case flag != "":
		return expandHome(flag)
	case filepath.IsAbs(xdg):
		return filepath.Join(xdg, "gavel"), nil
	case runtime.GOOS == "darwin":
		return expandHome("~/Library/Application Support/gavel")
	case runtime.GOOS == "windows":
		return expandHome("~/AppData/Local/gavel")
	}
	return expandHome("~/.local/state/gavel")
}
