package engine

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/open-policy-agent/opa/v1/ast"
)

const (
	maxDepth        = 128
	maxNumberLength = 100
	maxExponent     = 400
)

var (
	errTooDeep  = fmt.Errorf("are nested deeper than the limit of %d", maxDepth)
	errNumber   = fmt.Errorf("hold a number past the limit of %d characters or of ±%d in the exponent", maxNumberLength, maxExponent)
	errTrailing = errors.New("are followed by more data")
)

// Arguments are a call's arguments as Rego will see them, or the reason why they cannot be read.
// The policy still gets to see such a call, since earlier steps may refuse it first.
type Arguments struct {
	value   *ast.Term
	problem string
}

// ParseArguments reads JSON strictly, keeping every digit of each number.
func ParseArguments(text string, maxSize int) Arguments {
	if len(text) > maxSize {
		return Arguments{problem: fmt.Sprintf("The arguments are larger than the limit of %d bytes.", maxSize)}
	}
	if text == "" {
		return Arguments{value: ast.ObjectTerm()}
	}
	decoder := jsontext.NewDecoder(strings.NewReader(text))
	value, err := readTerm(decoder)
	if err == nil {
		if _, end := decoder.ReadToken(); errors.Is(end, io.EOF) {
			if value.Value == (ast.Null{}) {
				value = ast.ObjectTerm()
			}
			return Arguments{value: value}
		}
		err = errTrailing
	}
	return Arguments{problem: "The arguments " + describe(err) + "."}
}

// describe quotes no value, as the decoder's own messages may.
func describe(err error) string {
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case isSyntax && errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Sprintf("repeat the key %.100q", syntax.JSONPointer.LastToken())
	case isSyntax:
		return fmt.Sprintf("are not valid JSON at byte %d", syntax.ByteOffset)
	case errors.Is(err, io.EOF):
		return "are blank"
	}
	return err.Error()
}

func readTerm(decoder *jsontext.Decoder) (*ast.Term, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '"':
		return ast.StringTerm(token.String()), nil
	case '0':
		return numberTerm(token.String())
	case 'n':
		return ast.NullTerm(), nil
	case '{', '[':
		return readCollection(decoder, token.Kind() == '{')
	default:
		return ast.BooleanTerm(token.Bool()), nil
	}
}

func readCollection(decoder *jsontext.Decoder, isObject bool) (*ast.Term, error) {
	if decoder.StackDepth() > maxDepth {
		return nil, errTooDeep
	}
	var terms []*ast.Term
	for next := decoder.PeekKind(); next != '}' && next != ']'; next = decoder.PeekKind() {
		term, err := readTerm(decoder)
		if err != nil {
			return nil, err
		}
		terms = append(terms, term)
	}
	if _, err := decoder.ReadToken(); err != nil {
		return nil, err
	}
	if !isObject {
		return ast.ArrayTerm(terms...), nil
	}
	members := make([][2]*ast.Term, len(terms)/2)
	for i := range members {
		members[i] = ast.Item(terms[2*i], terms[2*i+1])
	}
	return ast.ObjectTerm(members...), nil
}

func numberTerm(number string) (*ast.Term, error) {
	if len(number) > maxNumberLength {
		return nil, errNumber
	}
	if e := strings.IndexAny(number, "eE"); e >= 0 {
		if exponent, err := strconv.Atoi(number[e+1:]); err != nil || exponent < -maxExponent || exponent > maxExponent {
			return nil, errNumber
		}
	}
	return ast.NewTerm(ast.Number(number)), nil
}

// Valid reports whether the arguments are an object that could be read.
func (a Arguments) Valid() bool {
	if a.value == nil {
		return false
	}
	_, ok := a.value.Value.(ast.Object)
	return ok
}

// Names returns the top-level keys, sorted.
func (a Arguments) Names() (names []string) {
	if a.Valid() {
		for key := range members(a.value) {
			names = append(names, text(key))
		}
	}
	return names
}

// Canonical returns valid arguments with their keys sorted and no spacing. Numbers stay as they were
// written, since a server may tell 1 from 1.0.
func (a Arguments) Canonical() []byte { return appendJSON(nil, a.value) }
