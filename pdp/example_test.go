package pdp_test

import (
	"context"
	"fmt"
	"os"

	"github.com/gavel-mcp/gavel/pdp"
	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

func Example() {
	state, err := os.MkdirTemp("", "gavel")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(state) }()
	service, err := pdp.Open(pdp.Options{Policy: "../examples/payments/policy.json", State: state})
	if err != nil {
		panic(err)
	}
	defer service.Close()

	decision, err := gavelv1.NewDecisionServiceClient(service.Conn()).Decide(context.Background(), &gavelv1.DecideRequest{
		Server:        "payments",
		Tool:          "create_refund",
		ArgumentsJson: `{"amount": 120}`,
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(decision.GetEffect(), decision.GetMessage())
	// Output: EFFECT_DENY Give a reason for the refund.
}
