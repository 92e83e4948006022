package main

import "github.com/spf13/cobra"

func compileCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compile FILE",
		Short: "Print the Rego that a policy compiles to",
		Long: `Compile prints the policy's rules, then the library that they call, as one file that stock OPA runs.
If the policy has "rego", give OPA those files too.`,
		Example: `  gavel compile policy.json > policy.rego
  echo '{"tool": "create_refund", "args": {"amount": 120}}' | opa eval -I -d policy.rego data.gavel.decision`,
		Args: takes(cobra.ExactArgs(1), "one policy file"),
	}
	asJSON := jsonFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result, err := validate(args[0])
		if err != nil {
			return err
		}
		if result.printProblems(cmd.ErrOrStderr()); !result.Valid {
			return answerIsNo
		}
		source, err := result.policy.Rego()
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), struct {
				Version string `json:"policy_version"`
				Rego    string `json:"rego"`
			}{result.Version, string(source)})
		}
		_, err = cmd.OutOrStdout().Write(source)
		return err
	}
	return cmd
}
