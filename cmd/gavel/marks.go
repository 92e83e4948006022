package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

func marksCommand() *cobra.Command {
	cmd := commandGroup("marks", "List or clear the marks that Rego has put on grants", `  gavel marks list
  gavel marks clear --grant ci --mark private`)
	cmd.AddCommand(listMarksCommand(), clearMarksCommand())
	return cmd
}

// markFlags have no variables: one that was set for a proxy would hide marks, or clear them.
func markFlags(cmd *cobra.Command) (*target, *gavelv1.MarkFilter) {
	service, filter := &target{}, &gavelv1.MarkFilter{}
	service.flags(cmd)
	cmd.Flags().Var(oneName{&filter.Grant}, "grant", "only the marks of the caller of this `name`")
	cmd.Flags().Var(oneName{&filter.Name}, "mark", "only the marks of this `name`")
	withoutVariables(cmd.Flags(), "grant", "mark")
	return service, filter
}

func modeName(shadow bool) string {
	if shadow {
		return "shadow"
	}
	return "enforce"
}

func listMarksCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "Show the marks that grants carry", Args: takes(cobra.NoArgs, "only flags")}
	service, filter := markFlags(cmd)
	asJSON := jsonFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		list, err := ask(cmd, service.connectToState, func(ctx context.Context, conn grpc.ClientConnInterface) (*gavelv1.ListMarksResponse, error) {
			return gavelv1.NewAdminServiceClient(conn).ListMarks(ctx, &gavelv1.ListMarksRequest{Filter: filter})
		})
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printMessage(cmd.OutOrStdout(), list)
		case len(list.GetMarks()) == 0:
			cmd.PrintErrf("No marks at %s.\n", printable(service.place()))
			return nil
		}
		rows := [][]string{{"GRANT", "MARK", "EXPIRES", "MODE"}}
		for _, mark := range list.GetMarks() {
			rows = append(rows, []string{mark.GetGrant(), mark.GetName(), timestamp(mark.GetExpiresAt().AsTime()), modeName(mark.GetShadow())})
		}
		return printTable(cmd.OutOrStdout(), rows)
	}
	return cmd
}

func clearMarksCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "clear (--grant NAME | --mark NAME | --all)",
		Short: "Take marks off grants",
		Long: `Clear removes the marks that "gavel marks list" shows with the same flags. It applies to the next
call, everywhere. An agent still knows what it has read, so end its session first.`,
		Args: takes(cobra.NoArgs, "only flags; name a mark with --mark"),
	}
	service, filter := markFlags(cmd)
	all := cmd.Flags().Bool("all", false, "every mark of every grant")
	withoutVariables(cmd.Flags(), "all")
	asJSON := jsonFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if filtered := filter.GetGrant()+filter.GetName() != ""; filtered == *all {
			return errors.New("say what to clear with --grant or --mark, or else give --all")
		}
		cleared, err := ask(cmd, service.connectToState, func(ctx context.Context, conn grpc.ClientConnInterface) (*gavelv1.ClearMarksResponse, error) {
			return gavelv1.NewAdminServiceClient(conn).ClearMarks(ctx, &gavelv1.ClearMarksRequest{Filter: filter, All: *all})
		})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]int64{"count": cleared.GetCount()})
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Marks cleared: %d\n", cleared.GetCount())
		return err
	}
	return cmd
}
