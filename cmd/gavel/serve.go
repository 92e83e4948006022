package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/spf13/cobra"
)

const defaultListen = "127.0.0.1:9470"

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve --policy FILE",
		Short: "Run the decision service over gRPC",
		Long: `Serve answers gavel.v1.DecisionService over gRPC, for proxies started with --pdp and for your
own code. It has no access control, so it listens on loopback only. An edit to the policy applies
within a second.`,
		Example: `  gavel serve --policy policy.json
  gavel serve --policy policy.json --listen 127.0.0.1:7000 --decision-log stdout`,
		Args: takes(cobra.NoArgs, "only flags"),
	}
	var service target
	service.embeddedFlags(cmd)
	listen := cmd.Flags().String("listen", defaultListen, "the loopback `address` to listen on")
	logTo := cmd.Flags().String("decision-log", "state", "`where` decisions are logged: state (the state folder) or stdout")
	maxClient := maxClientMessageFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		switch {
		case service.Policy == "":
			return errors.New("give a policy with --policy FILE")
		case *logTo == "stdout":
			service.DecisionLog = cmd.OutOrStdout()
		case *logTo != "state":
			return fmt.Errorf("--decision-log is state or stdout, not %q", *logTo)
		}
		if err := checkLoopback("--listen", *listen); err != nil {
			return err
		}
		service.MaxArguments = int(*maxClient)

		ctx, stop := untilStopped(cmd.Context())
		defer stop()
		decisions, err := service.open()
		if err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, decisions.Close()) }()
		listener, err := net.Listen("tcp", *listen)
		if err != nil {
			return err
		}
		slog.Info("listening", "address", listener.Addr().String(), "policy", service.Policy, "state", service.State)
		return decisions.Serve(ctx, listener)
	}
	return cmd
}
