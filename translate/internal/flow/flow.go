// Package flow finds what compiled Rego may read of its input, by following values through
// variables, collections, rules and functions. It errs toward too much. Rego has no recursion and a
// compiled body binds before it uses, so one pass is enough.
package flow

import (
	"errors"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/gavel-mcp/gavel/translate/internal/argpath"
)

const (
	maxWork      = 2_000_000
	maxArguments = 2000
	// walkDepth is how far below its start the values of walk are followed.
	walkDepth = 4
)

// Everything is the field of a use that may read any.
const Everything = "*"

// Use is a read of one of the input's fields.
type Use struct {
	Field string
	At    *ast.Location
}

// Reads is what some rules may read.
type Reads struct {
	Fields []Use
	// Arguments has the paths under input.args that end in a name.
	Arguments []argpath.Path
	// Used has the rules themselves, and those that they lead to.
	Used map[*ast.Rule]bool
}

type follower struct {
	Reads
	compiler *ast.Compiler
	data     ast.Object
	input    *place
	// values has the rules without arguments that have been followed.
	values map[*ast.Rule]origins
	// at is the expression in hand.
	at   *ast.Location
	work int
}

type scope map[ast.Var]origins

// Follow starts from rules, which compiler has compiled. It does not enter the library, which is in no file.
func Follow(compiler *ast.Compiler, data ast.Object, rules []*ast.Rule) (Reads, error) {
	f := &follower{compiler: compiler, data: data, input: &place{}, values: map[*ast.Rule]origins{}}
	f.Used = map[*ast.Rule]bool{}
	for _, rule := range rules {
		f.at = rule.Location
		f.escape(f.rule(rule, nil))
	}
	switch {
	case len(f.Arguments) > maxArguments:
		return Reads{}, errors.New("the rules read more than the limit of 2,000 arguments by name")
	case f.spent():
		return Reads{}, errors.New("the rules' functions call each other in too many ways to be checked; simplify them")
	}
	return f.Reads, nil
}

func (f *follower) spent() bool { return f.work > maxWork || len(f.Arguments) > maxArguments }

// rule returns the value at the part of the rule's head that is written out.
func (f *follower) rule(rule *ast.Rule, args []origins) (value origins) {
	if known, ok := f.values[rule]; ok || rule.Location.File == "" || f.spent() {
		return known
	}
	defer func(at *ast.Location) { f.at = at }(f.at)
	f.Used[rule] = true
	for branch := rule; branch != nil; branch = branch.Else {
		s, head := scope{}, branch.Head
		for i, parameter := range head.Args[:min(len(head.Args), len(args))] {
			f.bind(s, parameter, args[i])
		}
		f.body(s, branch.Body)
		var given origins
		if head.RuleKind() == ast.MultiValue {
			given = f.term(s, head.Key).wrapped(1)
		} else {
			given = f.term(s, head.Value)
		}
		for _, key := range slices.Backward(head.Ref()[len(head.Ref().GroundPrefix()):]) {
			given = slices.Concat(given, f.term(s, key)).wrapped(1)
		}
		value = append(value, given...)
	}
	if len(rule.Head.Args) == 0 {
		f.values[rule] = value
	}
	return value
}

func (f *follower) body(s scope, body ast.Body) {
	for _, expr := range body {
		f.at = expr.Location
		f.work++
		for _, with := range expr.With {
			f.escape(f.term(s, with.Value))
		}
		switch terms := expr.Terms.(type) {
		case *ast.Term:
			f.escape(f.term(s, terms))
		case []*ast.Term:
			f.call(s, expr)
		case *ast.Every:
			domain := f.term(s, terms.Domain)
			f.bind(s, terms.Value, f.step(domain, nil))
			f.bind(s, terms.Key, domain.keys())
			f.body(s, terms.Body)
		default:
			ast.WalkBodies(terms, func(inner ast.Body) bool {
				f.body(s, inner)
				return true
			})
		}
	}
}

func (f *follower) call(s scope, expr *ast.Expr) {
	operator, operands := expr.Operator(), expr.Operands()
	arity := min(len(operands), max(0, f.compiler.GetArity(operator)))
	args := make([]origins, arity)
	for i := range args {
		args[i] = f.term(s, operands[i])
	}
	var result origins
	if rules := f.compiler.GetRulesExact(operator); len(rules) > 0 && rules[0].Location.File != "" {
		for _, rule := range rules {
			result = append(result, f.rule(rule, args)...)
		}
	} else if expr.IsEquality() {
		f.bind(s, operands[0], args[1])
		f.bind(s, operands[1], args[0])
	} else {
		result = f.builtin(operator.String(), args)
	}
	if len(operands) > arity {
		f.bind(s, operands[arity], result)
	}
}

func (f *follower) builtin(name string, args []origins) (result origins) {
	if name == "object.get" {
		return append(f.get(args[0], args[1]), args[2]...)
	}
	for _, arg := range args {
		f.escape(arg)
	}
	switch name {
	case "equal", "neq":
		f.compare(args[0], args[1])
	case "internal.member_2":
		f.compare(args[0], f.step(args[1], nil))
	case "internal.member_3":
		f.step(args[2], args[0])
	case "object.keys":
		return args[0].keys().wrapped(1)
	case "object.subset":
		f.step(args[0], args[1].keys())
	case "object.filter":
		f.step(args[0], slices.Concat(f.step(args[1], nil), args[1].keys()))
		return args[0]
	case "and":
		f.compare(f.step(args[0], nil), f.step(args[1], nil))
		return slices.Concat(args...)
	case "object.union", "array.concat", "or":
		return slices.Concat(args...)
	case "object.remove", "json.filter", "json.remove", "json.patch", "array.slice", "array.reverse", "sort", "minus":
		return args[0]
	case "object.union_n", "array.flatten", "union", "max", "min":
		return slices.Concat(args[0], f.step(args[0], nil))
	case "walk":
		for level, depth := args[0], 0; depth <= walkDepth; level, depth = f.step(level, nil), depth+1 {
			result = append(result, level.wrapped(1)...)
		}
	}
	return result
}

// bind unifies a pattern with a value.
func (f *follower) bind(s scope, pattern *ast.Term, value origins) {
	if pattern == nil {
		return
	}
	if name, isVar := pattern.Value.(ast.Var); isVar && s.lacks(name) {
		s[name] = value
		return
	}
	f.escape(value)
	switch inner := pattern.Value.(type) {
	case *ast.Array:
		inner.Foreach(func(element *ast.Term) { f.bind(s, element, f.step(value, nil)) })
	case ast.Object:
		inner.Foreach(func(key, member *ast.Term) { f.bind(s, member, f.step(value, f.term(s, key))) })
	default:
		f.compare(f.term(s, pattern), value)
	}
}

func (s scope) lacks(name ast.Var) bool {
	_, bound := s[name]
	return !bound
}

func (f *follower) term(s scope, term *ast.Term) (value origins) {
	defer func() {
		if f.work += len(value); len(value) == 0 {
			value = computed
		}
	}()
	if term == nil || f.spent() {
		return nil
	}
	inside := func(body ast.Body, parts ...*ast.Term) {
		f.body(s, body)
		for _, part := range parts {
			value = append(value, f.term(s, part).wrapped(1)...)
		}
	}
	if ast.IsConstant(term.Value) {
		return constant(term)
	}
	switch inner := term.Value.(type) {
	case ast.Var:
		return s[inner]
	case ast.Ref:
		return f.ref(s, inner)
	case *ast.Array:
		inner.Foreach(func(element *ast.Term) { inside(nil, element) })
	case ast.Set:
		inside(nil, inner.Slice()...)
	case ast.Object:
		inner.Foreach(func(key, member *ast.Term) { inside(nil, key, member) })
	case *ast.ArrayComprehension:
		inside(inner.Body, inner.Term)
	case *ast.SetComprehension:
		inside(inner.Body, inner.Term)
	case *ast.ObjectComprehension:
		inside(inner.Body, inner.Key, inner.Value)
	}
	return value
}

func (f *follower) ref(s scope, ref ast.Ref) (value origins) {
	switch {
	case ref[0].Equal(ast.InputRootDocument):
		return f.descend(s, origins{{place: f.input}}, ref[1:])
	case !ref[0].Equal(ast.DefaultRootDocument):
		return f.descend(s, f.term(s, ref[0]), ref[1:])
	}
	rules := f.compiler.GetRulesDynamicWithOpts(ref, ast.RulesOptions{})
	if value = constant(ast.NewTerm(f.data)); len(rules) > 0 {
		value = append(value, computed...) // The names of packages and rules.
	}
	for taken := 1; ; taken++ {
		for _, rule := range rules {
			if length := len(rule.Ref().GroundPrefix()); min(length, len(ref)) == taken {
				value = append(value, f.rule(rule, nil).wrapped(length-taken)...)
			}
		}
		if taken == len(ref) {
			return value
		}
		value = f.descend(s, value, ref[taken:taken+1])
	}
}

func (f *follower) descend(s scope, value origins, keys ast.Ref) origins {
	for _, key := range keys {
		given := f.term(s, key)
		f.escape(given)
		if name, isVar := key.Value.(ast.Var); isVar && s.lacks(name) {
			s[name] = value.keys()
		}
		value = f.step(value, given)
	}
	return value
}
