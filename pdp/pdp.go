package pdp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/gavel-mcp/gavel/pdp/internal/counter"
	"github.com/gavel-mcp/gavel/pdp/internal/decisionlog"
	"github.com/gavel-mcp/gavel/pdp/internal/inprocess"
	"github.com/gavel-mcp/gavel/pdp/internal/policyfile"
	"github.com/gavel-mcp/gavel/pdp/internal/service"
	"github.com/gavel-mcp/gavel/pdp/internal/sqlite"
	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

const (
	defaultMaxArguments = 16 << 20
	logFileSize         = 16 << 20
	logFilesKept        = 10
)

// Options configure [Open].
type Options struct {
	// Policy is the path of a policy file, which is reloaded when it changes. Without one, every
	// call is refused, and the AdminService still works.
	Policy string
	// State is the folder for totals and the decision log. It is created if need be, and any
	// number of processes may share it. Required.
	State string
	// DecisionLog, if set, receives the decision log in place of the state folder.
	DecisionLog io.Writer
	// MaxArguments is the largest arguments_json that is judged, in bytes. Zero means 16 MiB.
	MaxArguments int
	// Logger is told of reloads, the policy's warnings, and failures. Nil means [slog.Default].
	Logger *slog.Logger
}

// PDP is a running decision service. It is safe for concurrent use.
type PDP struct {
	decisions *service.Decisions
	admin     *service.Admin
	conn      *inprocess.Conn
	close     func() error
}

// Open loads the policy and opens the state. For an invalid policy it returns a
// *translate.InvalidError, and creates nothing.
func Open(options Options) (*PDP, error) {
	logger := cmp.Or(options.Logger, slog.Default())
	var policy *policyfile.File
	if options.Policy != "" {
		var err error
		if policy, err = policyfile.Open(options.Policy, logger); err != nil {
			return nil, err
		}
	}
	database, err := openState(options.State)
	if err != nil {
		return nil, err
	}

	store := counter.WithCache(database, time.Now)
	admin := &service.Admin{Store: store}
	files := decisionlog.NewFiles(options.State, logFileSize, logFilesKept)
	if options.DecisionLog == nil {
		options.DecisionLog, admin.LogDir = files, options.State
	}
	config := service.Config{
		Policy:       func() *policyfile.Policy { return nil },
		Store:        store,
		Log:          decisionlog.New(options.DecisionLog),
		Logger:       logger,
		MaxArguments: cmp.Or(options.MaxArguments, defaultMaxArguments),
	}
	ctx, stop := context.WithCancel(context.Background())
	var following sync.WaitGroup
	if policy != nil {
		config.Policy = policy.Current
		following.Go(func() { policy.Follow(ctx) })
	}

	p := &PDP{decisions: service.NewDecisions(config), admin: admin, conn: inprocess.New()}
	p.close = sync.OnceValue(func() error {
		stop()
		following.Wait()
		return errors.Join(store.Close(), files.Close())
	})
	p.register(p.conn)
	return p, nil
}

func openState(dir string) (*sqlite.Store, error) {
	if dir == "" {
		return nil, errors.New("a state folder is required")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("creating the state folder: %w", err)
	}
	return sqlite.Open(filepath.Join(dir, "gavel.db"), time.Now)
}

func (p *PDP) register(server grpc.ServiceRegistrar) {
	gavelv1.RegisterDecisionServiceServer(server, p.decisions)
	gavelv1.RegisterAdminServiceServer(server, p.admin)
}

// Conn returns a connection, within this process, for the clients in package gavelv1.
func (p *PDP) Conn() grpc.ClientConnInterface { return p.conn }

// Close stops reloading and closes the state. Calls after it are refused.
func (p *PDP) Close() error { return p.close() }
