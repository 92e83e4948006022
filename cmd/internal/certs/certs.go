// Package certs makes TLS configurations from PEM files, and follows the files as they are renewed.
package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// rereadAfter is how long a handshake may go by what was last read.
const rereadAfter = 500 * time.Millisecond

// File is a path, which may be empty, and the flag that gave it.
type File struct{ Flag, Path string }

// Files are one side of a connection.
type Files struct {
	Certificate, Key File
	// Authorities vouch for the other side, in place of the system's.
	Authorities File
}

// Given reports whether any file is named.
func (f Files) Given() bool { return f.Certificate.Path+f.Key.Path+f.Authorities.Path != "" }

// Source is files and their last good configuration. It is safe for concurrent use.
type Source struct {
	files Files
	read  func(path string) ([]byte, error)

	config atomic.Pointer[tls.Config]
	// piped is set if a file can be read only once.
	piped bool

	// reading guards the rest. Handshakes do not wait for it, in case a file system has stalled.
	reading   sync.Mutex
	content   []byte
	readAt    time.Time
	complaint string
}

// Open reads the files with read.
func Open(files Files, read func(path string) ([]byte, error)) (*Source, error) {
	if (files.Certificate.Path == "") != (files.Key.Path == "") {
		return nil, fmt.Errorf("give both %s and %s", files.Certificate.Flag, files.Key.Flag)
	}
	s := &Source{files: files, read: read}
	for _, file := range []File{files.Certificate, files.Key, files.Authorities} {
		info, err := os.Stat(file.Path)
		s.piped = s.piped || err == nil && !info.Mode().IsRegular()
	}
	_, err := s.load()
	return s, err
}

// Current returns the configuration for a handshake. A bad renewal leaves the last good one.
func (s *Source) Current() *tls.Config {
	if !s.piped && s.reading.TryLock() {
		defer s.reading.Unlock()
		if time.Since(s.readAt) >= rereadAfter {
			s.reload()
		}
	}
	return s.config.Load()
}

func (s *Source) reload() {
	changed, err := s.load()
	last := s.complaint
	if s.complaint = ""; err != nil {
		s.complaint = err.Error()
	}
	if changed {
		slog.Info("reloaded certificates")
	} else if err != nil && s.complaint != last {
		slog.Error("certificates were not reloaded; the last good ones stay", "cause", err)
	}
}

// Server returns a listener's configuration. With authorities, it admits only their clients.
func (s *Source) Server() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := s.Current().Clone()
		config.NextProtos = []string{"h2", "http/1.1"}
		if config.RootCAs != nil {
			// A resumed session would outlast its authority's removal.
			config.ClientCAs, config.ClientAuth, config.SessionTicketsDisabled = config.RootCAs, tls.RequireAndVerifyClientCert, true
		}
		return config, nil
	}}
}

func (s *Source) load() (changed bool, err error) {
	s.readAt = time.Now()
	var texts [3][]byte
	for i, file := range []File{s.files.Certificate, s.files.Key, s.files.Authorities} {
		if file.Path == "" {
			continue
		}
		if texts[i], err = s.read(file.Path); err != nil {
			return false, fmt.Errorf("%s: %w", file.Flag, err)
		}
	}
	content := bytes.Join(texts[:], []byte{0})
	if bytes.Equal(content, s.content) {
		return false, nil
	}
	config := &tls.Config{}
	if s.files.Certificate.Path != "" {
		pair, err := tls.X509KeyPair(texts[0], texts[1])
		if err != nil {
			return false, fmt.Errorf("%s and %s: %w", s.files.Certificate.Flag, s.files.Key.Flag, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if authorities := s.files.Authorities; authorities.Path != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(texts[2]) {
			return false, errors.New(authorities.Flag + ": " + authorities.Path + " holds no certificate in PEM form")
		}
	}
	s.config.Store(config)
	s.content = content
	return true, nil
}
