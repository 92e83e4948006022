package engine

import (
	"iter"

	"github.com/open-policy-agent/opa/v1/ast"
)

// field returns an object's member, or null.
func field(object *ast.Term, name string) *ast.Term {
	if value := object.Get(ast.StringTerm(name)); value != nil {
		return value
	}
	return ast.NullTerm()
}

// text returns "" for anything but a string.
func text(term *ast.Term) string {
	s, _ := term.Value.(ast.String)
	return string(s)
}

// members yields what a collection holds. The key is nil except in an object.
func members(collection *ast.Term) iter.Seq2[*ast.Term, *ast.Term] {
	return func(yield func(key, member *ast.Term) bool) {
		element := func(term *ast.Term) bool { return !yield(nil, term) }
		switch value := collection.Value.(type) {
		case ast.Object:
			value.Until(func(key, member *ast.Term) bool { return !yield(key, member) })
		case *ast.Array:
			value.Until(element)
		case ast.Set:
			value.Until(element)
		}
	}
}
