package definition

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/gavel-mcp/gavel/translate/internal/syntax"
)

// MaxSize is the largest definition that has a digest.
const MaxSize = 512 << 10

var pinnedFields = []string{"name", "description", "inputSchema", "outputSchema", "annotations"}

// Digest hashes the fields that a pin covers, in a form that policies have stored: it must never change.
// Keys are sorted, spacing and needless escapes are dropped, and numbers are written as exact decimals.
func Digest(definition []byte) (string, error) {
	if len(definition) > MaxSize {
		return "", errors.New("it is larger than the limit of 512 KiB")
	}
	var fields map[string]jsontext.Value
	if err := json.Unmarshal(definition, &fields); err != nil || fields == nil {
		return "", errors.New("it is not an object in valid Unicode with each key once")
	}
	// Some clients read "Description" as the description.
	maps.DeleteFunc(fields, func(name string, value jsontext.Value) bool {
		return value.Kind() == 'n' || !slices.ContainsFunc(pinnedFields, func(field string) bool { return strings.EqualFold(name, field) })
	})
	kept, err := json.Marshal(fields)
	if err != nil {
		return "", err
	}
	canonical, err := readCanonical(jsontext.NewDecoder(bytes.NewReader(kept)))
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(canonical)), nil
}

func readCanonical(in *jsontext.Decoder) ([]byte, error) {
	token, err := in.ReadToken()
	switch {
	case err != nil:
		return nil, err
	case in.StackDepth() > 128:
		return nil, errors.New("it is nested deeper than the limit of 128")
	case token.Kind() == '"':
		return jsontext.AppendQuote(nil, token.String())
	case token.Kind() == '0' && syntax.NumberFits(token.String()):
		exact, _ := new(big.Rat).SetString(token.String())
		places, _ := exact.FloatPrec()
		return []byte(exact.FloatString(places)), nil
	case token.Kind() != '{' && token.Kind() != '[':
		return []byte(token.String()), nil
	}
	opening := token.Kind()
	var parts [][]byte
	for kind := in.PeekKind(); kind != '}' && kind != ']'; kind = in.PeekKind() {
		part, err := readCanonical(in)
		if err == nil && opening == '{' {
			var value []byte
			value, err = readCanonical(in)
			part = slices.Concat(part, []byte(":"), value)
		}
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	if opening == '{' {
		slices.SortFunc(parts, bytes.Compare)
	}
	closing, err := in.ReadToken()
	return slices.Concat([]byte{byte(opening)}, bytes.Join(parts, []byte(",")), []byte{byte(closing.Kind())}), err
}
