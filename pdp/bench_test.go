package pdp_test

import (
	"fmt"
	"testing"

	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

// BenchmarkDecide times an allowed call with two argument rules, a durable limit and the log.
func BenchmarkDecide(b *testing.B) {
	s := open(b, `{"version": "1", "default": "deny", "tools": {"t": {
		"require": [{"conditions": [{"path": "args.reason", "op": "exists", "value": true}]}],
		"deny_if": [{"conditions": [{"path": "args.amount", "op": "gt", "value": 1e9, "if_absent": true}]}],
		"limits": [{"counter": "c", "window": "day", "max": 1e12}]}}}`)
	for i := 0; b.Loop(); i++ {
		if response := s.call("t", fmt.Sprintf(`{"reason": "r", "amount": %d}`, i)); response.GetEffect() != gavelv1.Effect_EFFECT_ALLOW {
			b.Fatal(response)
		}
	}
}
