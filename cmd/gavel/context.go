package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

// callContext is the flag --context.
type callContext map[string]string

func contextFlag(cmd *cobra.Command) callContext {
	given := callContext{}
	cmd.Flags().Var(given, "context", "a `KEY=VALUE` for input.context in the policy's Rego; may be repeated")
	return given
}

// Set takes a pair on each line, since a variable cannot be repeated.
func (c callContext) Set(pairs string) error {
	for pair := range strings.SplitSeq(strings.TrimRight(pairs, "\r\n"), "\n") {
		key, value, found := strings.Cut(strings.TrimSuffix(pair, "\r"), "=")
		switch _, again := c[key]; {
		case !found || key == "" || key != strings.TrimSpace(key) || !utf8.ValidString(pair):
			return errors.New("write KEY=VALUE in UTF-8, with no space around the key")
		case len(c) == 64 || len(key)+len(value) > 4096:
			return errors.New("a context may have 64 pairs, of 4,096 bytes each")
		case again:
			return fmt.Errorf("%q is given twice", key)
		}
		c[key] = value
	}
	return nil
}

func (callContext) String() string { return "" }

func (callContext) Type() string { return "pair" }

// inContext adds a context to each call that a proxy asks about.
type inContext struct {
	gavelv1.DecisionServiceClient
	given callContext
}

func (c inContext) Decide(ctx context.Context, request *gavelv1.DecideRequest, options ...grpc.CallOption) (*gavelv1.DecideResponse, error) {
	request.Context = c.given
	return c.DecisionServiceClient.Decide(ctx, request, options...)
}
