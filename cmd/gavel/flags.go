package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const envPrefix = "GAVEL_"

// overriddenBy names, for a flag, those whose use on the command line silences its variable.
var overriddenBy = map[string][]string{
	"policy": {"pdp"}, "state": {"pdp"}, "access": {"pdp"}, "log-arguments": {"pdp"}, "approval-life": {"pdp"}, "webhook": {"pdp"}, "console-url": {"pdp"},
	"pdp":     {"policy", "state", "access"},
	"counter": {"all"}, "server": {"all", "config"}, "grant": {"all"},
	"tools": {"upstream"}, "upstream": {"config", "tools"}, "config": {"upstream"}, "header": {"config"},
}

const typedOnly = "typed only"

// withoutVariables is for flags whose variables mean something else to another command.
func withoutVariables(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Lookup(name).Annotations = map[string][]string{typedOnly: {}}
	}
}

// applyEnvironment gives each flag that was not typed the value of its variable.
func applyEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		name := envPrefix + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := os.Getenv(name)
		_, builtIn := flag.Annotations[cobra.FlagSetByCobraAnnotation]
		if _, typed := flag.Annotations[typedOnly]; value == "" || builtIn || typed || flag.Changed || slices.ContainsFunc(overriddenBy[flag.Name], flags.Changed) {
			return
		}
		if err := flag.Value.Set(value); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	})
	return errors.Join(errs...)
}

// byteSize is a flag such as 16MiB.
type byteSize int

// maxByteSize stays below what a gRPC message can carry.
const maxByteSize = 1 << 30

func (s *byteSize) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > maxByteSize {
		return errors.New("give a size from 1 byte to 1GiB, such as 16MiB")
	}
	*s = byteSize(size)
	return nil
}

func (s *byteSize) String() string { return strings.ReplaceAll(humanize.IBytes(uint64(*s)), " ", "") }

func (*byteSize) Type() string { return "size" }

func maxClientMessageFlag(cmd *cobra.Command) *byteSize {
	size := byteSize(16 << 20)
	cmd.Flags().Var(&size, "max-client-message", "refuse a larger message from a client")
	return &size
}

func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON")
}
