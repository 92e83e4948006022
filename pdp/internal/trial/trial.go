// Package trial runs a policy's tests: its case files, each case on a store and a clock of its own,
// and its _test.rego files. docs/testing.md describes them.
package trial

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gavel-mcp/gavel/pdp/internal/policyfile"
	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
	"github.com/gavel-mcp/gavel/translate"
)

// Report is how one policy's tests went.
type Report struct {
	Policy string `json:"policy"`
	// Errors are the mistakes in the policy or in a test, which kept tests from running.
	Errors  []translate.Problem `json:"errors"`
	Results []Result            `json:"results"`
	// Rules counts the policy's rules, and Unexercised has those that no test exercised.
	Rules       int    `json:"rules"`
	Unexercised []Rule `json:"unexercised"`
}

// Result is one case, or one test in Rego.
type Result struct {
	File string `json:"file"`
	Line int    `json:"line"`
	Name string `json:"name"`
	// Failure is empty if the test passed. Its first line says what went wrong, and any others how.
	Failure []string `json:"failure,omitempty"`
	// Steps explain the answer that a case failed on.
	Steps    []*gavelv1.Step `json:"-"`
	Skipped  bool            `json:"skipped,omitzero"`
	Duration time.Duration   `json:"-"`
}

// Rule is a rule of the JSON, or a definition in Rego.
type Rule struct {
	File  string `json:"file"`
	Line  int    `json:"line"`
	Place string `json:"place"`
}

type trial struct {
	Report
	policy *policyfile.Policy
	folder string
	// exercised has files as the policy names them. A definition in Rego is known by its line alone.
	exercised map[Rule]bool
}

// Run runs the tests of a policy, of each policy under a folder, or in one case file. It goes on after an error.
func Run(ctx context.Context, path string) (reports []Report, err error) {
	policies, only := []string{path}, []string(nil)
	if info, statErr := os.Stat(path); statErr != nil {
		return nil, statErr
	} else if info.IsDir() {
		policies, err = policiesUnder(path)
	} else if policy := policyOf(path); policy != "" {
		policies, only = []string{policy}, []string{path}
	}
	for _, policy := range policies {
		report, runErr := run(ctx, policy, only)
		if invalid, ok := errors.AsType[*translate.InvalidError](runErr); ok {
			report.Errors, runErr = invalid.Problems, nil
		}
		if report.Policy, err = policy, errors.Join(err, runErr); runErr == nil {
			reports = append(reports, report)
		}
	}
	return reports, err
}

// run runs the tests that are found beside the policy at path, or else only the given case files.
func run(ctx context.Context, path string, only []string) (Report, error) {
	policy, err := policyfile.Load(path)
	if err != nil {
		return Report{}, err
	}
	t := &trial{policy: policy, folder: filepath.Dir(path), exercised: map[Rule]bool{}}
	cases, units := only, []string(nil)
	if only == nil {
		if cases, units, err = t.discover(); err != nil {
			return Report{}, err
		}
	}
	states, err := os.MkdirTemp("", "gavel-test")
	if err != nil {
		return Report{}, err
	}
	for i := 0; i < len(cases) && err == nil; i++ {
		err = t.runCases(ctx, cases[i], states)
	}
	if err == nil && len(units) > 0 {
		err = t.runUnits(ctx, units)
	}
	t.listUnexercised()
	return t.Report, errors.Join(err, os.RemoveAll(states))
}

// beside returns the path of a file that the policy names.
func (t *trial) beside(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(t.folder, name)
}

func (t *trial) listUnexercised() {
	for _, f := range t.policy.Rules() {
		file := cmp.Or(f.File, t.policy.File)
		if t.Rules++; !t.exercised[Rule{file, f.Line, f.Place}] && !t.exercised[Rule{File: file, Line: f.Line}] {
			t.Unexercised = append(t.Unexercised, Rule{t.beside(file), f.Line, f.Place})
		}
	}
	slices.SortStableFunc(t.Unexercised, func(a, b Rule) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
}
