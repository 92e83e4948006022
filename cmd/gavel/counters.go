package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

func countersCommand() *cobra.Command {
	cmd := commandGroup("counters", "List or reset the totals of limits", `  gavel counters list
  gavel counters reset --counter refunded`)
	cmd.AddCommand(listCountersCommand(), resetCountersCommand())
	return cmd
}

func counterFlags(cmd *cobra.Command) (*target, *gavelv1.CounterFilter) {
	service, filter := &target{}, &gavelv1.CounterFilter{}
	service.flags(cmd)
	cmd.Flags().StringVar(&filter.Counter, "counter", "", "only the counter of this `name`")
	cmd.Flags().StringVar(&filter.Server, "server", "", "only the totals of the server of this `name`")
	cmd.Flags().StringVar(&filter.Grant, "grant", "", "only the totals of the caller of this `name`")
	cmd.Flags().Var(oneName{&filter.Key}, "key", "only the totals that a limit in Rego has under this `key`")
	withoutVariables(cmd.Flags(), "key")
	return service, filter
}

func listCountersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Show each total in its current window",
		Long:  "List shows the totals in the state, whichever policy charged them.",
		Example: `  gavel counters list
  gavel counters list --pdp 127.0.0.1:9470 --grant ci --json`,
		Args: takes(cobra.NoArgs, "only flags"),
	}
	service, filter := counterFlags(cmd)
	asJSON := jsonFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		list, err := ask(cmd, service.connectToState, func(ctx context.Context, conn grpc.ClientConnInterface) (*gavelv1.ListCountersResponse, error) {
			return gavelv1.NewAdminServiceClient(conn).ListCounters(ctx, &gavelv1.ListCountersRequest{Filter: filter})
		})
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printMessage(cmd.OutOrStdout(), list)
		case len(list.GetCounters()) == 0:
			cmd.PrintErrf("No totals in a current window at %s.\n", printable(service.place()))
			return nil
		}
		rows := [][]string{{"COUNTER", "TOTAL", "MAX", "WINDOW", "RESETS", "SCOPE", "SERVER", "GRANT", "SESSION", "POLICY"}}
		wide := slices.ContainsFunc(list.GetCounters(), func(c *gavelv1.Counter) bool { return c.GetKey() != "" || c.GetShadow() })
		if wide {
			rows[0] = append(rows[0], "KEY", "MODE")
		}
		for _, c := range list.GetCounters() {
			rows = append(rows, []string{
				c.GetCounter(), c.GetTotal(), c.GetMax(), c.GetWindow(), timestamp(c.GetResetsAt().AsTime()),
				c.GetScope(), c.GetServer(), c.GetGrant(), c.GetSession(), c.GetPolicy(), c.GetKey(), modeName(c.GetShadow()),
			}[:len(rows[0])])
		}
		return printTable(cmd.OutOrStdout(), rows)
	}
	return cmd
}

func resetCountersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reset (--counter NAME | --server NAME | --grant NAME | --key KEY | --all)",
		Short: "Set totals back to zero",
		Long: `Reset zeroes the totals that "gavel counters list" shows with the same flags, whichever policy
charged them. Running proxies see it within a second.`,
		Example: `  gavel counters reset --counter refunded --grant ci
  gavel counters reset --all`,
		Args: takes(cobra.NoArgs, "only flags; name a counter with --counter"),
	}
	service, filter := counterFlags(cmd)
	all := cmd.Flags().Bool("all", false, "every total")
	asJSON := jsonFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// GAVEL_SERVER and GAVEL_GRANT are usually set for a proxy, so they narrow a reset but do not ask for one.
		if filtered := filter.GetCounter()+filter.GetKey() != "" || cmd.Flags().Changed("server") || cmd.Flags().Changed("grant"); filtered == *all {
			return errors.New("say what to reset with --counter, --server or --grant, or else give --all")
		}
		reset, err := ask(cmd, service.connectToState, func(ctx context.Context, conn grpc.ClientConnInterface) (*gavelv1.ResetCountersResponse, error) {
			admin := gavelv1.NewAdminServiceClient(conn)
			if err := checkKnowsKeys(ctx, admin, filter); err != nil {
				return nil, err
			}
			return admin.ResetCounters(ctx, &gavelv1.ResetCountersRequest{Filter: filter, All: *all})
		})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]int64{"count": reset.GetCount()})
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Totals reset: %d\n", reset.GetCount())
		return err
	}
	return cmd
}

// checkKnowsKeys keeps an older service, which would ignore a key, from resetting totals that were not named.
func checkKnowsKeys(ctx context.Context, admin gavelv1.AdminServiceClient, filter *gavelv1.CounterFilter) error {
	if filter.GetKey() == "" {
		return nil
	}
	list, err := admin.ListCounters(ctx, &gavelv1.ListCountersRequest{Filter: filter})
	if slices.ContainsFunc(list.GetCounters(), func(c *gavelv1.Counter) bool { return c.GetKey() != filter.GetKey() }) {
		return errors.New("the service is too old to know --key; nothing was reset")
	}
	return err
}
