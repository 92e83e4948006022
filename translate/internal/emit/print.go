package emit

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/format"

	"github.com/gavel-mcp/gavel/rego"
	"github.com/gavel-mcp/gavel/translate/internal/model"
)

const (
	header = `# Compiled by Gavel from policy version %s. Edit the policy, not this file.
# Try it: opa eval -d policy.rego -i call.json data.gavel.decision
`
	// formatContext stands in for the library, whose long rule heads make the formatter keep dots in all.
	formatContext = packageClause + "\nlib.words.types := {}\n"
	// A collection that is wider than this gets a line for each element.
	maxWidth = 100
)

// Source prints the policy and the library as one Rego file, formatted as "opa fmt" would.
func Source(policy *model.Policy, version string) ([]byte, error) {
	var rules []string
	for _, constant := range constants(policy) {
		rules = append(rules, constant.source())
	}
	for _, name := range slices.Sorted(maps.Keys(policy.Tools)) {
		rules = append(rules, toolRule(policy.Tools[name]))
	}
	out := fmt.Appendf(nil, header+packageClause, version)
	// Rule by rule, since the formatter's time grows with the square of a file's length.
	for _, rule := range rules {
		formatted, err := format.SourceWithOpts("policy.rego", []byte(formatContext+"\n"+rule), format.Opts{RegoVersion: ast.RegoV1})
		if err != nil {
			return nil, err
		}
		out = append(out, formatted[len(formatContext):]...)
	}
	return append(out, rego.Library()...), nil
}

func toolRule(tool *model.Tool) string {
	key, bindings := quote(tool.Name), steps(tool)
	if EscapeUnprintable(tool.Name) != tool.Name {
		// In a rule's head, OPA's formatter would write escapes that its parser cannot read.
		key = "name"
		bindings = slices.Insert(bindings, 0, binding{name: key, value: ast.StringTerm(tool.Name)})
	}
	var body []string
	for _, b := range bindings {
		body = append(body, b.source())
	}
	return fmt.Sprintf("%stools[%s] := %s if {\n%s}\n", comment("/tools/"+tool.Name), key, verdictName, strings.Join(body, "\n"))
}

func (b binding) source() string {
	return comment(b.comment) + b.name + " := " + source(b.value) + "\n"
}

func comment(text string) string {
	if text == "" {
		return ""
	}
	return "# " + EscapeUnprintable(text) + "\n"
}

// source renders a term. OPA's own String methods quote as Go does, which Rego cannot always read.
func source(term *ast.Term) string {
	switch value := term.Value.(type) {
	case ast.String:
		return quote(string(value))
	case ast.Call:
		return value[0].String() + "(" + strings.Join(sources(value[1:]), ", ") + ")"
	case *ast.Array:
		var elements []*ast.Term
		value.Foreach(func(element *ast.Term) { elements = append(elements, element) })
		return enclose("[", sources(elements), "]")
	case ast.Set:
		if value.Len() == 0 {
			return "set()"
		}
		return enclose("{", sources(value.Slice()), "}")
	case ast.Object:
		var members []string
		value.Foreach(func(key, member *ast.Term) { members = append(members, source(key)+": "+source(member)) })
		return enclose("{", members, "}")
	default:
		return term.String()
	}
}

func sources(terms []*ast.Term) []string {
	texts := make([]string, len(terms))
	for i, term := range terms {
		texts[i] = source(term)
	}
	return texts
}

func enclose(opening string, items []string, closing string) string {
	line := strings.Join(items, ", ")
	if len(line) <= maxWidth || len(items) == 1 {
		return opening + line + closing
	}
	return opening + "\n" + strings.Join(items, ",\n") + ",\n" + closing
}

var quotable = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func quote(text string) string { return `"` + EscapeUnprintable(quotable.Replace(text)) + `"` }

// EscapeUnprintable keeps text on its line, and keeps it from hiding or reordering what a reviewer sees.
func EscapeUnprintable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) && r != unicode.ReplacementChar {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
