package main

import (
	"errors"

	"github.com/spf13/pflag"

	"github.com/gavel-mcp/gavel/cmd/internal/certs"
)

func fileFlag(flags *pflag.FlagSet, file *certs.File, name, usage string) {
	file.Flag = "--" + name
	flags.StringVar(&file.Path, name, "", usage)
}

// clientFlags are for a connection that Gavel makes to peer.
func clientFlags(flags *pflag.FlagSet, files *certs.Files, prefix, peer string) {
	fileFlag(flags, &files.Authorities, prefix+"-ca", "trust only the authorities in this PEM `file` for "+peer)
	fileFlag(flags, &files.Certificate, prefix+"-cert", "show "+peer+" the client certificate in this PEM `file`")
	fileFlag(flags, &files.Key, prefix+"-key", "the PEM `file` with the private key of --"+prefix+"-cert")
}

// serverFlags are for a listener.
func serverFlags(flags *pflag.FlagSet, files *certs.Files) {
	fileFlag(flags, &files.Certificate, "tls-cert", "serve TLS with the certificate chain in this PEM `file`")
	fileFlag(flags, &files.Key, "tls-key", "the PEM `file` with the private key of --tls-cert")
	fileFlag(flags, &files.Authorities, "tls-client-ca", "admit only clients with a certificate from an authority in this PEM `file`")
}

// serverCertificates returns nil for a listener without TLS.
func serverCertificates(files certs.Files) (*certs.Source, error) {
	switch {
	case !files.Given():
		return nil, nil
	case files.Certificate.Path == "" && files.Key.Path == "":
		return nil, errors.New("--tls-client-ca needs --tls-cert and --tls-key")
	}
	return certs.Open(files, readUserFile)
}
