// Package definition reads the tools that an MCP server lists. Servers are sloppy and may be hostile,
// so a part of the wrong type counts as missing.
package definition

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// Tool is one definition.
type Tool struct {
	Name, Description string
	Input             Schema
	Annotations       map[string]any
	// Raw is the whole definition, without spacing.
	Raw jsontext.Value
}

// ReadList takes the result of tools/list, the response around it, or the bare list; or several of
// those, one after another. more is set if the last one has a cursor.
func ReadList(text []byte) (tools []Tool, more bool, err error) {
	in, found := jsontext.NewDecoder(bytes.NewReader(text), lenient), false
	for {
		value, err := in.ReadValue()
		switch mistake, placed := errors.AsType[*jsontext.SyntacticError](err); {
		case errors.Is(err, io.EOF) && found:
			return tools, more, nil
		case placed:
			return nil, false, fmt.Errorf("it is not plain JSON at line %d: %w", 1+bytes.Count(text[:mistake.ByteOffset], []byte("\n")), mistake.Err)
		case err != nil:
			return nil, false, errors.New(`it has no list of tools; save the result of tools/list, which is {"tools": [...]}`)
		}
		if result := members(value)["result"]; result != nil {
			value = result
		}
		page := members(value)
		var list []jsontext.Value
		if value.Kind() != '[' {
			value = page["tools"]
		}
		if value.Kind() != '[' || json.Unmarshal(value, &list, lenient) != nil {
			continue
		}
		for _, raw := range list {
			tool := read(raw)
			if tools = append(tools, tool); tool.Name == "" {
				return nil, false, fmt.Errorf(`tool %d has no "name"`, len(tools))
			}
		}
		found, more = true, page["nextCursor"].Kind() == '"'
	}
}

func members(value jsontext.Value) (fields map[string]jsontext.Value) {
	_ = json.Unmarshal(value, &fields, lenient) // Anything but an object has none.
	return fields
}

func read(raw jsontext.Value) Tool {
	fields, tool := members(raw), Tool{Raw: raw.Clone()}
	_ = tool.Raw.Compact(lenient) // It has been read once.
	var schema map[string]any
	_, _ = json.Unmarshal(fields["name"], &tool.Name, lenient), json.Unmarshal(fields["description"], &tool.Description, lenient)
	_, _ = json.Unmarshal(fields["inputSchema"], &schema, lenient), json.Unmarshal(fields["annotations"], &tool.Annotations, lenient)
	tool.Input = newSchema(schema)
	return tool
}
