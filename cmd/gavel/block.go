package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

const selectorUsage = "[--server NAME] [--tool NAME] [--grant NAME] [--all]"

// selectorFlags have no variables: one that was set for a proxy would quietly narrow a stop.
func selectorFlags(cmd *cobra.Command) *gavelv1.CallSelector {
	calls, flags := &gavelv1.CallSelector{}, cmd.Flags()
	flags.Var(oneName{&calls.Server}, "server", "calls to the server of this `name`")
	flags.Var(oneName{&calls.Tool}, "tool", "calls of the tool of this `name`")
	flags.Var(oneName{&calls.Grant}, "grant", "calls by the caller of this `name`")
	flags.BoolVar(&calls.All, "all", false, "every call")
	withoutVariables(flags, "server", "tool", "grant", "all")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if named := calls.GetServer()+calls.GetTool()+calls.GetGrant() != ""; named == calls.GetAll() {
			return usageError(cmd, errors.New("say which calls with --server, --tool or --grant, or else give --all"))
		}
		return nil
	}
	return calls
}

// oneName is a flag that can neither lose a value nor, by an unset shell variable, select more than was meant.
type oneName struct{ name *string }

func (n oneName) Set(name string) error {
	if name == "" || *n.name != "" {
		return errors.New("give one name, which is not empty")
	}
	*n.name = name
	return nil
}

func (n oneName) String() string { return *n.name }

func (oneName) Type() string { return "name" }

func describe(calls *gavelv1.CallSelector) string {
	phrase := []byte("all calls")
	for _, part := range [][2]string{{" of the tool ", calls.GetTool()}, {" to the server ", calls.GetServer()}, {" by the grant ", calls.GetGrant()}} {
		if part[1] != "" {
			phrase = fmt.Appendf(phrase, "%s%q", part[0], part[1])
		}
	}
	return string(phrase)
}

func blockCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "block " + selectorUsage + " [--reason TEXT]",
		Short: "Stop calls at once, whatever the policy says",
		Long: `Block refuses the calls that match every name given, until "gavel unblock". It is kept in the
state, and within two seconds reaches every replica and proxy that can read that. Running calls go on.`,
		Example: `  gavel block --grant ci --reason 'Looping on refunds'
  gavel block --pdp gavel.example.com:9470 --server stripe --tool create_refund
  gavel block list`,
		Args: takes(cobra.NoArgs, "only flags, or list"),
	}
	var service target
	service.flags(cmd)
	request := gavelv1.BlockRequest{Selector: selectorFlags(cmd)}
	cmd.Flags().StringVar(&request.Reason, "reason", "", "`why`, which a refused agent is shown")
	asJSON := jsonFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if home, err := locateState(""); service.addresses+service.State+service.Policy == "" && err == nil && !exists(home) {
			return errors.New("nothing on this machine has used the default state, so a block there would stop nothing; give --pdp or --state")
		}
		made, err := ask(cmd, service.connectToState, func(ctx context.Context, conn grpc.ClientConnInterface) (*gavelv1.BlockResponse, error) {
			return gavelv1.NewAdminServiceClient(conn).Block(ctx, &request)
		})
		if err != nil {
			return err
		}
		if made.GetWarning() != "" {
			cmd.PrintErrf("Warning: %s.\n", printable(made.GetWarning()))
		}
		if *asJSON {
			return printMessage(cmd.OutOrStdout(), made)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Blocked %s, at %s.\n", describe(request.GetSelector()), printable(service.place()))
		return err
	}
	cmd.AddCommand(listBlocksCommand())
	return cmd
}

func unblockCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "unblock " + selectorUsage,
		Short:   "Remove a block",
		Long:    "Unblock removes the one block that was made with the same flags. The exit status is 1 if there is none.",
		Example: "  gavel unblock --grant ci",
		Args:    takes(cobra.NoArgs, "only flags"),
	}
	var service target
	service.flags(cmd)
	calls, asJSON := selectorFlags(cmd), jsonFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		answer, err := ask(cmd, service.connectToState, func(ctx context.Context, conn grpc.ClientConnInterface) (*gavelv1.UnblockResponse, error) {
			return gavelv1.NewAdminServiceClient(conn).Unblock(ctx, &gavelv1.UnblockRequest{Selector: calls})
		})
		switch {
		case err != nil:
		case *asJSON:
			err = printMessage(cmd.OutOrStdout(), answer)
		case answer.GetRemoved():
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Removed the block of %s.\n", describe(calls))
		default:
			cmd.PrintErrf("There is no block of %s, at %s; see 'gavel block list'.\n", describe(calls), printable(service.place()))
		}
		if err == nil && !answer.GetRemoved() {
			return answerIsNo
		}
		return err
	}
	return cmd
}

func listBlocksCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "Show the blocks in force", Args: takes(cobra.NoArgs, "only flags")}
	var service target
	service.flags(cmd)
	asJSON := jsonFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		list, err := ask(cmd, service.connectToState, func(ctx context.Context, conn grpc.ClientConnInterface) (*gavelv1.ListBlocksResponse, error) {
			return gavelv1.NewAdminServiceClient(conn).ListBlocks(ctx, &gavelv1.ListBlocksRequest{})
		})
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printMessage(cmd.OutOrStdout(), list)
		case len(list.GetBlocks()) == 0:
			cmd.PrintErrf("No blocks at %s.\n", printable(service.place()))
			return nil
		}
		rows := [][]string{{"SERVER", "TOOL", "GRANT", "SINCE", "BY", "REASON"}}
		for _, b := range list.GetBlocks() {
			calls := b.GetSelector()
			rows = append(rows, []string{
				cmp.Or(calls.GetServer(), "*"), cmp.Or(calls.GetTool(), "*"), cmp.Or(calls.GetGrant(), "*"),
				timestamp(b.GetCreatedAt().AsTime()), b.GetCreatedBy(), b.GetReason(),
			})
		}
		return printTable(cmd.OutOrStdout(), rows)
	}
	return cmd
}
