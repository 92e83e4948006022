package main

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/gavel-mcp/gavel/pep"
	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

func proxyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "proxy (--policy FILE | --pdp ADDRESS --server NAME) -- COMMAND...",
		Short: "Run a stdio MCP server behind a policy",
		Long: `Proxy starts COMMAND as an MCP server, and speaks MCP on standard input and output in its place.
Each tool call is allowed, refused or limited as the policy says, and hidden tools are left out
of tool lists. An edit to the policy applies within a second. The exit status is the server's.`,
		Example: `  gavel proxy --policy policy.json -- npx -y @claude-flow/cli@3.42.5 mcp start
  gavel proxy --pdp 127.0.0.1:9470 --server files -- npx -y @modelcontextprotocol/server-filesystem /srv`,
		Args:                  takes(cobra.MinimumNArgs(1), "the server's command, after --"),
		DisableFlagsInUseLine: true,
	}
	var (
		service   target
		options   pep.Options
		maxServer = byteSize(64 << 20)
	)
	service.flags(cmd)
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&options.Server, "server", "", "the server's `name` in totals and the log (default: derived from COMMAND)")
	flags.StringVar(&options.Grant, "grant", "local", "the caller's `name` in totals and the log")
	flags.DurationVar(&options.DecisionTimeout, "decision-timeout", 10*time.Second, "refuse a call that has no decision after this long")
	flags.Var(&maxServer, "max-server-message", "withhold a larger message from the server")
	maxClient := maxClientMessageFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, command []string) (err error) {
		switch {
		case service.address != "" && options.Server == "":
			return errors.New("with --pdp, name the server with --server, so that its proxies agree on its totals")
		case options.DecisionTimeout <= 0:
			return errors.New("--decision-timeout must be above zero")
		}
		options.Server = cmp.Or(options.Server, serverName(command))
		options.MaxClientMessage, options.MaxServerMessage = int(*maxClient), int(maxServer)
		service.MaxArguments = options.MaxClientMessage

		ctx, stop := untilStopped(cmd.Context())
		defer stop()
		ctx, stopOnHangup := signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stopOnHangup()
		conn, err := service.connect()
		if err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, conn.Close()) }()
		if service.address == "" {
			slog.Info("guarding", "server", options.Server, "policy", service.Policy, "state", service.State)
		} else {
			slog.Info("guarding", "server", options.Server, "pdp", service.address)
		}

		proxy := pep.New(gavelv1.NewDecisionServiceClient(conn), options)
		status, err := proxy.ServeStdio(ctx, os.Stdin, os.Stdout, serverCommand(command))
		if status != 0 {
			return exitStatus(status)
		}
		return err
	}
	return cmd
}

// serverCommand keeps Gavel's own settings out of the server's environment.
func serverCommand(command []string) *exec.Cmd {
	server := exec.Command(command[0], command[1:]...)
	server.Stderr = os.Stderr
	server.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, envPrefix) })
	return server
}
