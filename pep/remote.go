package pep

import (
	"crypto/tls"
	"net/http"

	"github.com/gavel-mcp/gavel/pep/internal/relay"
	"github.com/gavel-mcp/gavel/pep/internal/remote"
)

// Remote is an MCP server that speaks Streamable HTTP.
type Remote struct {
	// URL is the server's endpoint.
	URL string
	// Header is added to every request, and usually holds a credential. No client's Authorization or
	// Cookie is ever sent.
	Header http.Header
	// TLS is for an https URL. Nil trusts the system's certificate authorities.
	TLS *tls.Config
}

func (r *Remote) server(config relay.Config) (*remote.Server, error) {
	return remote.New(remote.Config{URL: r.URL, Header: r.Header, TLS: r.TLS, MaxMessage: config.MaxServerMessage, Logger: config.Logger})
}
