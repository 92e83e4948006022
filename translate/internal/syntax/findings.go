package syntax

import (
	"cmp"
	"fmt"
	"slices"
	"unicode/utf8"
)

// Finding is something to tell the author about one place in the file.
type Finding struct {
	Offset  int
	Message string
	// Line and Column count from 1, in characters. Locate sets them.
	Line, Column int
}

// Findings collects errors, or warnings.
type Findings []Finding

// Addf records a finding. Pass the author's text through %q.
func (f *Findings) Addf(offset int, format string, args ...any) {
	*f = append(*f, Finding{Offset: offset, Message: fmt.Sprintf(format, args...)})
}

// Locate sorts the findings and gives each its line and column, in one pass over text.
func (f *Findings) Locate(text []byte) {
	slices.SortStableFunc(*f, func(a, b Finding) int { return cmp.Compare(a.Offset, b.Offset) })
	at, line, column := 0, 1, 1
	for i := range *f {
		finding := &(*f)[i]
		for at < min(finding.Offset, len(text)) {
			r, size := utf8.DecodeRune(text[at:])
			at += size
			column++
			if r == '\n' {
				line, column = line+1, 1
			}
		}
		finding.Line, finding.Column = line, column
	}
}

// Lines has the offset of each line end of a text.
type Lines []int32

// LinesOf returns the lines of text.
func LinesOf(text []byte) (ends Lines) {
	for i, b := range text {
		if b == '\n' {
			ends = append(ends, int32(i))
		}
	}
	return ends
}

// Of returns the line of an offset, counting from 1.
func (l Lines) Of(offset int) int {
	before, _ := slices.BinarySearch(l, int32(offset))
	return before + 1
}
