package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gavel-mcp/gavel/pdp"
)

// suite is the tests of one policy.
type suite struct {
	pdp.TestReport
	// Passed is false for a failure, an error, or what --require-coverage does not let pass.
	Passed bool `json:"passed"`
}

func testCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "test PATH...",
		Short: "Run the tests of policies",
		Long: `Test runs the JSON cases and the _test.rego files that are beside each policy, and lists the rules
that no test exercised. Each case has its own totals, marks and clock, so no state is touched.

A PATH is a policy, one file of tests, or a folder to search. The cases of policy.json are in
*_test.json, and those of NAME.json in NAME_test.json:

  {"cases": [{"name": "a large refund", "calls": [
    {"tool": "create_refund", "args": {"amount": 5000}, "expect": "deny"}]}]}

The exit status is 1 if a test fails or a file is not valid, and 2 if there are no tests.`,
		Example: `  gavel test policy.json
  gavel test --junit report.xml --require-coverage policies`,
		Args: takes(cobra.MinimumNArgs(1), "one or more policies, case files or folders"),
	}
	junit := cmd.Flags().String("junit", "", "also write the results as JUnit XML to this `file`")
	strict := cmd.Flags().Bool("require-coverage", false, "fail if any rule is not exercised")
	asJSON := jsonFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		suites, err := runSuites(cmd.Context(), paths, *strict)
		if err == nil && !slices.ContainsFunc(suites, func(s suite) bool { return len(s.Results) > s.skipped() || !s.Passed }) {
			err = usageError(cmd, errors.New("no tests were found"))
		}
		if *asJSON {
			err = errors.Join(err, printJSON(cmd.OutOrStdout(), suites))
		} else {
			for _, s := range suites {
				s.print(cmd.OutOrStdout())
			}
		}
		if *junit != "" {
			err = errors.Join(err, writeJUnit(*junit, suites, *strict, err))
		}
		if err == nil && slices.ContainsFunc(suites, func(s suite) bool { return !s.Passed }) {
			return answerIsNo
		}
		return err
	}
	return cmd
}

func runSuites(ctx context.Context, paths []string, strict bool) (suites []suite, err error) {
	for _, path := range paths {
		reports, runErr := pdp.Test(ctx, path)
		err = errors.Join(err, runErr)
		for _, report := range reports {
			s := suite{TestReport: report}
			s.Passed = len(s.Errors)+s.failed() == 0 && (!strict || len(s.Unexercised) == 0)
			suites = append(suites, s)
		}
	}
	return suites, err
}

func (s suite) failed() (count int) {
	for _, result := range s.Results {
		count += min(1, len(result.Failure))
	}
	return count
}

func (s suite) skipped() (count int) {
	for _, result := range s.Results {
		if result.Skipped {
			count++
		}
	}
	return count
}

// failureLines says why the test of this index failed. The lines are safe to print.
func (s suite) failureLines(index int) (lines []string) {
	for _, line := range s.Results[index].Failure {
		lines = append(lines, printable(line))
	}
	return append(lines, stepLines(s.Results[index].Steps)...)
}

func (s suite) unexercisedLines() (lines []string) {
	for _, rule := range s.Unexercised {
		lines = append(lines, printable(fmt.Sprintf("%s:%d: %s", rule.File, rule.Line, rule.Place)))
	}
	return lines
}

func (s suite) print(out io.Writer) {
	indented := func(lines []string) string { return "  " + strings.Join(lines, "\n  ") + "\n" }
	for i, result := range s.Results {
		if result.Failure != nil {
			fmt.Fprintf(out, "%s:%d: FAIL: %s\n%s\n", printable(result.File), result.Line, printable(result.Name), indented(s.failureLines(i)))
		}
	}
	verdict := map[bool]string{true: "ok", false: "FAIL"}[s.Passed]
	if printProblems(out, "error", s.Errors); len(s.Errors) > 0 {
		fmt.Fprintf(out, "%s: FAIL, not valid\n", printable(s.Policy))
		return
	} else if len(s.Results) == 0 && s.Passed {
		fmt.Fprintf(out, "%s: no tests\n", printable(s.Policy))
		return
	}
	counts := fmt.Sprintf("%d passed, %d failed, %d skipped", len(s.Results)-s.failed()-s.skipped(), s.failed(), s.skipped())
	counts = strings.NewReplacer(", 0 failed", "", ", 0 skipped", "").Replace(counts)
	fmt.Fprintf(out, "%s: %s, %s, %d of %d rules exercised\n", printable(s.Policy), verdict, counts, s.Rules-len(s.Unexercised), s.Rules)
	for _, line := range s.unexercisedLines() {
		fmt.Fprintln(out, "  not exercised:", line)
	}
}
