package translate

import (
	"fmt"
	"strings"
)

// Problem is an error or a warning at one place in a policy file.
type Problem struct {
	File string `json:"file"`
	// Line and Column count from 1, in characters.
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Message string `json:"message"`
}

// String returns "file:line:column: message".
func (p Problem) String() string {
	return fmt.Sprintf("%s:%d:%d: %s", p.File, p.Line, p.Column, p.Message)
}

// InvalidError is the error for a policy that cannot be used.
type InvalidError struct {
	// Problems are all that were found, in file order.
	Problems []Problem
}

// Error returns a line for each problem.
func (e *InvalidError) Error() string {
	lines := make([]string, len(e.Problems))
	for i, problem := range e.Problems {
		lines[i] = problem.String()
	}
	return strings.Join(lines, "\n")
}
