package relay

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/gavel-mcp/gavel/pep/internal/jsonrpc"
)

// maxListAge caps a list's ttlMs at the time in which a policy edit applies.
const maxListAge = 1000

// toolList is one page of tools, with where its parts stand in the message.
type toolList struct {
	message []byte
	result  jsonrpc.Member
	fields  jsonrpc.Object
	tools   []jsonrpc.Member
	names   []string
}

// readList returns nil for a response that no client could take for a list.
func readList(message []byte, envelope jsonrpc.Object) (*toolList, error) {
	var list *toolList
	for _, result := range envelope.Like("result") {
		fields, _ := jsonrpc.ReadObject(result.Value)
		if slices.ContainsFunc(fields.Like("tools"), func(m jsonrpc.Member) bool { return m.Value.Kind() != 'n' }) {
			list = &toolList{message: message, result: result, fields: fields}
		}
	}
	if list == nil {
		return nil, nil
	}
	_, twoResults := envelope.Ambiguous("result")
	if _, twoLists := list.fields.Ambiguous("tools"); twoResults || twoLists {
		return nil, errors.New(`the server repeated "result" or "tools", or wrote it in another letter case`)
	}
	var err error
	if list.tools, err = jsonrpc.ReadArray(list.fields.Get("tools")); err != nil {
		return nil, errors.New(`the server's "tools" is not an array`)
	}
	for i, tool := range list.tools {
		definition, _ := jsonrpc.ReadObject(tool.Value)
		name, named := jsonrpc.Text(definition.Get("name"))
		if _, ambiguous := definition.Ambiguous("name"); ambiguous || !named {
			return nil, fmt.Errorf("the server's tool %d has no single name", i+1)
		}
		list.names = append(list.names, name)
	}
	return list, nil
}

// rewrite returns the message with only the visible tools. Every byte that need not change stays.
func (l *toolList) rewrite(visible map[string]bool, modern bool) []byte {
	var out []byte
	copied := 0
	replace := func(field jsonrpc.Member, value []byte) {
		start := l.result.Offset + field.Offset
		out = append(append(out, l.message[copied:start]...), value...)
		copied = start + len(field.Value)
	}
	for _, field := range l.fields {
		switch field.Name {
		case "tools":
			replace(field, filtered(field.Value, l.tools, func(i int) bool { return visible[l.names[i]] }))
			if modern && l.fields.Get("cacheScope") == nil {
				out = append(out, `,"cacheScope":"private"`...)
			}
		case "cacheScope":
			// What one caller may see must not be cached for another, even if nothing was removed.
			replace(field, []byte(`"private"`))
		case "ttlMs":
			if age, err := strconv.ParseFloat(string(field.Value), 64); err != nil || age > maxListAge {
				replace(field, []byte(strconv.Itoa(maxListAge)))
			}
		}
	}
	return append(out, l.message[copied:]...)
}

// filtered returns an array with only the elements to keep. It is the original if all are kept.
func filtered(original []byte, elements []jsonrpc.Member, keep func(i int) bool) []byte {
	var kept [][]byte
	for i, element := range elements {
		if keep(i) {
			kept = append(kept, element.Value)
		}
	}
	if len(kept) == len(elements) {
		return original
	}
	return slices.Concat([]byte("["), bytes.Join(kept, []byte(",")), []byte("]"))
}
