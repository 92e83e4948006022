package main

import (
	"fmt"
	"strings"

	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

// word spells an enum's value for people: STEP_OUTCOME_NOT_REACHED is "not reached".
func word(value fmt.Stringer, prefix string) string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(value.String(), prefix), "_", " "))
}

// stepLines lays out an explanation. The lines are safe to print.
func stepLines(steps []*gavelv1.Step) (lines []string) {
	for _, step := range steps {
		line := fmt.Sprintf("%-11s  %-9s  ", word(step.GetOutcome(), "STEP_OUTCOME_"), step.GetName())
		if step.GetFile() != "" {
			line += strings.TrimSpace(fmt.Sprintf("%s (%s:%d)", step.GetPlace(), step.GetFile(), step.GetLine()))
		}
		lines = append(lines, printable(strings.TrimSpace(line)))
		for _, detail := range step.GetDetails() {
			lines = append(lines, strings.Repeat(" ", 15)+printable(detail))
		}
	}
	return lines
}
