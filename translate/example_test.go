package translate_test

import (
	"fmt"
	"strings"

	"github.com/gavel-mcp/gavel/translate"
)

func ExampleParse() {
	_, err := translate.Parse("policy.json", strings.NewReader(`{
  "version": "1",
  "default": "deny",
  "tools": {"create_refund": {"deny_iff": []}}
}`))
	fmt.Println(err)
	// Output: policy.json:4:31: unknown field "deny_iff" in a tool; did you mean "deny_if"?
}
