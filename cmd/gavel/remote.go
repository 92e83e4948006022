package main

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"

	"github.com/gavel-mcp/gavel/cmd/internal/certs"
	"github.com/gavel-mcp/gavel/cmd/internal/replicas"
)

// remote is the flags that lead to a "gavel serve".
type remote struct {
	addresses string
	files     certs.Files
	plaintext bool
}

func (r *remote) flags(flags *pflag.FlagSet) {
	flags.StringVar(&r.addresses, "pdp", "", "ask the \"gavel serve\" at these `addresses`, with commas between replicas and any token in "+tokenVariable)
	clientFlags(flags, &r.files, "pdp", "--pdp")
	flags.BoolVar(&r.plaintext, "pdp-insecure", false, "reach --pdp beyond loopback without TLS")
}

func (r *remote) dial() (*grpc.ClientConn, error) {
	var addresses []string
	local := true
	for address := range strings.FieldsFuncSeq(r.addresses, func(r rune) bool { return r == ',' || r == ' ' }) {
		host, port, err := net.SplitHostPort(address)
		if err != nil || host == "" || port == "" || strings.Contains(address, "/") || net.ParseIP(host).IsUnspecified() {
			return nil, fmt.Errorf("--pdp takes addresses such as %s or gavel.example.com:9470, not %q", defaultListen, address)
		}
		if local = local && isLoopback(host); !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	switch {
	case len(addresses) == 0:
		return nil, errors.New("--pdp names no address")
	case r.plaintext && r.files.Given():
		return nil, errors.New("--pdp-insecure turns TLS off; leave it out to use certificates")
	case r.plaintext || local && !r.files.Given():
		return replicas.Dial(addresses, nil)
	}
	source, err := certs.Open(r.files, readUserFile)
	if err != nil {
		return nil, err
	}
	return replicas.Dial(addresses, source.Current)
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
