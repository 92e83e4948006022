// Demo is a pretend payments server for the README's first command. It speaks just enough MCP over
// stdio, moves no money, and says on standard error which calls reach it.
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

type request struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params struct {
		Name string `json:"name"`
	} `json:"params"`
}

const (
	opening = `{"protocolVersion":"2025-11-25","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"payments","version":"1"}}`
	tools   = `{"tools":[{"name":"list_customers","inputSchema":{"type":"object"}},` +
		`{"name":"create_refund","inputSchema":{"type":"object"}},{"name":"delete_customer","inputSchema":{"type":"object"}}]}`
)

func main() {
	log.SetFlags(0)
	in := jsontext.NewDecoder(os.Stdin)
	for {
		var r request
		if err := json.UnmarshalDecode(in, &r); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		if r.ID != nil {
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,%s}`+"\n", r.ID, answer(r))
		}
	}
}

func answer(r request) string {
	switch r.Method {
	case "initialize":
		return `"result":` + opening
	case "tools/list":
		return `"result":` + tools
	case "tools/call":
		log.Printf("payments server: ran %q", r.Params.Name)
		return `"result":{"content":[{"type":"text","text":"done"}]}`
	}
	return `"error":{"code":-32601,"message":"Method not found"}`
}
