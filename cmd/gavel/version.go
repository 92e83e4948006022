package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the versions of Gavel, OPA and Go",
		Example: "  gavel version --json",
		Args:    takes(cobra.NoArgs, "only flags"),
	}
	asJSON := jsonFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		v := struct {
			Gavel string `json:"gavel"`
			OPA   string `json:"opa"`
			Go    string `json:"go"`
		}{buildVersion(), moduleVersion("github.com/open-policy-agent/opa"), runtime.Version()}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), v)
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "gavel %s, OPA %s, %s\n", v.Gavel, v.OPA, v.Go)
		return err
	}
	return cmd
}

func buildVersion() string { return moduleVersion("github.com/gavel-mcp/gavel") }

func moduleVersion(path string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == path {
				return module.Version
			}
		}
	}
	return "unknown"
}
