package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/gavel-mcp/gavel/translate"
)

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE.yaml",
		Short: "Convert an Intercept policy to policy.json",
		Long: `Import prints the policy.json that is equivalent to a YAML policy of PolicyLayer's Intercept. Where Gavel
is stricter by design, it says so on standard error. If a rule cannot be carried over, it names the
rule, prints no policy, and exits with status 1.`,
		Example: "  gavel import --output policy.json intercept.yaml",
		Args:    takes(cobra.ExactArgs(1), "one YAML file"),
	}
	out := outputFlags(cmd)
	cmd.Flags().Bool("json", false, "print JSON, as it does anyway")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		policy, notes, err := translate.Import(args[0], file)
		if invalid, ok := errors.AsType[*translate.InvalidError](err); ok {
			printProblems(cmd.ErrOrStderr(), "error", invalid.Problems)
			return answerIsNo
		} else if err != nil {
			return err
		}
		printProblems(cmd.ErrOrStderr(), "note", notes)
		return out.write(cmd, policy)
	}
	return cmd
}
