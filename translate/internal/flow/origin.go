package flow

import (
	"iter"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/gavel-mcp/gavel/translate/internal/argpath"
)

// place is a part of the input.
type place struct {
	steps []argpath.Step
	below map[argpath.Step]*place
}

// origin is one thing that a value may be: a place, one of a place's keys, one of some
// constants or, with none of those, anything else.
type origin struct {
	place *place
	isKey bool
	// constants is lazy, since data may be large and is seldom used as a key of the arguments.
	constants iter.Seq[*ast.Term]
	// wraps has a letter for each collection that the rules have put around it, outermost first.
	wraps string
}

// How a value is in a collection. A set's element is both a member and a key.
const (
	asMember  = "m"
	asKey     = "k"
	asElement = "e"
)

type origins []origin

// computed is a value that is neither input nor a constant.
var computed = origins{{}}

func constant(term *ast.Term) origins { return origins{{constants: slices.Values([]*ast.Term{term})}} }

func (value origins) wrapped(as string) origins {
	value = slices.Clone(value)
	for i := range value {
		value[i].wraps = as + value[i].wraps
	}
	return value
}

// unwrapped returns what the outermost collection gives of o, to one who takes members or keys.
func (o origin) unwrapped(taking string) origins {
	if as := o.wraps[:1]; as != taking && as != asElement {
		return computed
	}
	o.wraps = o.wraps[1:]
	return origins{o}
}

// constants yields what the value itself may be.
func (value origins) constants(yield func(*ast.Term) bool) {
	for _, o := range value {
		if o.constants != nil && o.wraps == "" {
			for term := range o.constants {
				if !yield(term) {
					return
				}
			}
		}
	}
}

// known reports whether the value can only be a constant.
func (value origins) known() bool {
	return len(value) > 0 && !slices.ContainsFunc(value, func(o origin) bool { return o.constants == nil || o.wraps != "" })
}

func members(collection *ast.Term) iter.Seq2[*ast.Term, *ast.Term] {
	return func(yield func(key, member *ast.Term) bool) {
		switch inner := collection.Value.(type) {
		case ast.Object:
			inner.Until(func(key, member *ast.Term) bool { return !yield(key, member) })
		case ast.Set:
			inner.Until(func(element *ast.Term) bool { return !yield(element, element) })
		case *ast.Array:
			inner.Until(func(element *ast.Term) bool { return !yield(ast.NullTerm(), element) })
		}
	}
}

// within returns the constants that pick takes from the members of o's.
func (o origin) within(pick func(key, member *ast.Term) *ast.Term) origin {
	return origin{constants: func(yield func(*ast.Term) bool) {
		for collection := range o.constants {
			for key, member := range members(collection) {
				if picked := pick(key, member); picked != nil && !yield(picked) {
					return
				}
			}
		}
	}}
}

// keys returns what iterating over the value binds a key to. For a set, that is an element.
func (value origins) keys() (keys origins) {
	for _, o := range value {
		switch {
		case o.wraps != "":
			keys = append(keys, o.unwrapped(asKey)...)
		case o.constants != nil:
			keys = append(keys, o.within(func(key, _ *ast.Term) *ast.Term { return key }))
		case o.place != nil && !o.isKey:
			keys = append(keys, origin{place: o.place, isKey: true})
		default:
			keys = append(keys, computed...)
		}
	}
	return keys
}

// step returns the members of value at key, which is nil for any.
func (f *follower) step(value, key origins) (found origins) {
	for _, o := range value {
		switch f.work++; {
		case o.wraps != "":
			f.compare(o.unwrapped(asKey), key)
			found = append(found, o.unwrapped(asMember)...)
		case o.constants != nil:
			f.compare(origins{o}.keys(), key)
			found = append(found, o.within(func(name, member *ast.Term) *ast.Term {
				if text, isText := name.Value.(ast.String); isText && key.known() && !key.includes(text) {
					return nil
				}
				return member
			}))
		case o.place != nil && !o.isKey:
			found = append(found, f.enter(o.place, key)...)
		default:
			found = append(found, computed...)
		}
	}
	return found
}

func (value origins) includes(text ast.String) bool {
	for term := range value.constants {
		if text.Equal(term.Value) {
			return true
		}
	}
	return false
}

func (f *follower) enter(holder *place, key origins) (found origins) {
	seen := map[*place]bool{}
	add := func(step argpath.Step) {
		if next := f.below(holder, step); !seen[next] {
			seen[next], found = true, append(found, origin{place: next})
		}
	}
	if holder == f.input && !key.known() {
		key = nil // Whatever the constants are for, they need not be the input's fields.
	}
	for term := range key.constants {
		if f.work++; f.spent() {
			return nil
		}
		if name, isName := term.Value.(ast.String); isName {
			add(argpath.Step{Kind: argpath.Key, Key: string(name)})
		} else {
			add(argpath.Step{Kind: argpath.Any})
		}
	}
	if !key.known() {
		add(argpath.Step{Kind: argpath.Any})
	}
	return found
}

// below notes a read.
func (f *follower) below(holder *place, step argpath.Step) *place {
	if holder == f.input {
		field := Everything
		if step.Kind == argpath.Key {
			field = step.Key
		}
		f.Fields = append(f.Fields, Use{field, f.at})
	}
	if holder.below == nil {
		holder.below = map[argpath.Step]*place{}
	}
	if holder.below[step] == nil {
		steps := append(slices.Clone(holder.steps), step)
		holder.below[step] = &place{steps: steps}
		switch first := steps[0]; {
		case len(steps) == 1 || step.Kind != argpath.Key:
		case first.Kind == argpath.Deep:
			f.Arguments = append(f.Arguments, argpath.Path{Steps: steps})
		case first.Kind == argpath.Any || first.Key == "args":
			f.Arguments = append(f.Arguments, argpath.Path{Steps: steps[1:]})
		}
	}
	return holder.below[step]
}

// compare notes that a name is read if one side is a key of a place, and the other that name.
func (f *follower) compare(a, b origins) {
	for _, pair := range [][2]origins{{a, b}, {b, a}} {
		for _, o := range pair[0] {
			if o.isKey && o.wraps == "" && o.place != f.input {
				f.enter(o.place, pair[1])
			}
		}
	}
}

// escape notes that a value goes where it cannot be followed.
func (f *follower) escape(value origins) {
	if slices.ContainsFunc(value, func(o origin) bool { return o.place == f.input }) {
		f.Fields = append(f.Fields, Use{Everything, f.at})
	}
}
