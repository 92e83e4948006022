package flow

import (
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/gavel-mcp/gavel/translate/internal/argpath"
)

// builtin notes the names that a built-in reads, and returns what it passes on.
func (f *follower) builtin(s scope, name string, operands []*ast.Term, args []origins) (result origins) {
	if name == "object.get" {
		path, written := operands[1].Value.(*ast.Array)
		if !written {
			return append(f.get(args[0], args[1]), args[2]...)
		}
		result = args[0]
		path.Foreach(func(key *ast.Term) { result = f.step(result, f.term(s, key)) })
		return append(result, args[2]...)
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
	case "and", "or", "minus":
		f.compare(args[0].keys(), args[1].keys())
		return slices.Concat(args...)
	case "object.keys":
		return args[0].keys().wrapped(asElement)
	case "object.subset":
		for whole, part := args[0], args[1]; part.anyConstant(); {
			whole, part = f.step(whole, part.keys()), f.step(part, nil).onlyConstants()
		}
	case "object.filter", "object.remove":
		f.step(args[0], slices.Concat(f.step(args[1], nil), args[1].keys()))
		return args[0]
	case "json.filter", "json.remove":
		f.get(args[0], splitAll(f.step(args[1], nil), "/"))
		return args[0]
	case "split":
		for separator := range args[1].constants {
			text, _ := separator.Value.(ast.String)
			result = append(result, splitAll(args[0], string(text))...)
		}
	case "object.union", "array.concat":
		return slices.Concat(args...)
	case "json.marshal", "json.unmarshal", "json.patch", "array.slice", "array.reverse", "sort":
		return args[0]
	case "object.union_n", "array.flatten", "union", "max", "min":
		return slices.Concat(args[0], f.step(args[0], nil))
	case "walk":
		// It gives [path, value].
		all := f.everywhere(args[0])
		return slices.Concat(all, all.keys().wrapped(asMember)).wrapped(asMember)
	}
	return result
}

// get follows a key that may be a path.
func (f *follower) get(value, key origins) (found origins) {
	if slices.ContainsFunc(key, func(o origin) bool { return o.wraps != "" }) {
		// A path that was put together elsewhere: any of its parts may come at any level.
		return f.step(f.everywhere(value), f.step(key, nil))
	}
	for term := range key.constants {
		if f.spent() {
			return nil
		}
		path, isPath := term.Value.(*ast.Array)
		if !isPath {
			path = ast.NewArray(term)
		}
		here := value
		path.Foreach(func(step *ast.Term) { here = f.step(here, constant(step)) })
		found = append(found, here...)
	}
	if !key.known() {
		found = append(found, f.step(value, nil)...)
	}
	return found
}

// everywhere returns a value and all that it holds, at any depth.
func (f *follower) everywhere(value origins) (all origins) {
	for _, o := range value {
		if o.wraps = ""; o.place != nil && !o.isKey {
			o.place = f.below(o.place, argpath.Step{Kind: argpath.Deep})
		}
		all = append(all, o)
	}
	return append(all, computed...)
}

// splitAll returns the value with each constant string split into a list.
func splitAll(value origins, separator string) origins {
	lists := origins{{constants: func(yield func(*ast.Term) bool) {
		for term := range value.constants {
			if text, isText := term.Value.(ast.String); isText {
				var parts []*ast.Term
				for part := range strings.SplitSeq(strings.Trim(string(text), separator), separator) {
					parts = append(parts, ast.StringTerm(part))
				}
				term = ast.ArrayTerm(parts...)
			}
			if !yield(term) {
				return
			}
		}
	}}}
	if value.known() {
		return lists
	}
	return append(lists, computed...)
}

func (value origins) anyConstant() bool {
	for range value.constants {
		return true
	}
	return false
}

func (value origins) onlyConstants() origins { return origins{{constants: value.constants}} }
