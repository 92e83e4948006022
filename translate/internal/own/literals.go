package own

import (
	"regexp"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/gavel-mcp/gavel/translate/internal/pattern"
)

// checkLiterals looks at the patterns and zones that are written out in calls.
func (l *loader) checkLiterals(rule *ast.Rule) {
	ast.WalkExprs(rule, func(expr *ast.Expr) bool {
		if !expr.IsCall() {
			return false
		}
		written := func(operand int) (string, bool) {
			text, ok := expr.Operand(operand).Value.(ast.String)
			return string(text), ok
		}
		switch name := expr.Operator().String(); {
		case name == "regex.match":
			if text, ok := written(0); ok {
				if _, err := regexp.Compile(text); err != nil {
					l.errorf(expr.Location, "%v (RE2 has no lookaround or backreferences)", err)
				}
			}
		case name == "data.gavel.lib.path_matches":
			if text, ok := written(1); ok {
				if _, err := pattern.Glob(text); err != nil {
					l.errorf(expr.Location, "%v", err)
				}
			}
		case name == "data.gavel.lib.path_within":
			if text, ok := written(1); ok && pattern.CheckAbsolute(text) != nil {
				l.errorf(expr.Location, "%v", pattern.CheckAbsolute(text))
			}
		case strings.HasPrefix(name, "time."):
			if zoned, ok := expr.Operand(0).Value.(*ast.Array); ok && zoned.Len() > 1 && zoned.Elem(1).Value == ast.String("Local") {
				l.errorf(expr.Location, `"Local" is whatever the machine is set to; name a zone, such as "Europe/Berlin"`)
			}
		}
		return false
	})
}
