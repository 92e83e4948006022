// Package decisionlog writes and reads the decision log: JSON Lines, with one line when a call is
// decided and one when its outcome is reported. docs/decision-log.md gives the format.
package decisionlog

import (
	"io"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	formatVersion = 1
	// Callers choose the argument names, so a line holds only so much of them.
	maxNames      = 64
	maxNameLength = 128
)

// Header starts every line.
type Header struct {
	Version int    `json:"v"`
	Type    string `json:"type"`
	// ID is the decision's id, on its outcome too.
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
}

// Decision is the line written before a call is answered.
type Decision struct {
	Header
	Grant         string   `json:"grant"`
	Session       string   `json:"session,omitempty"`
	Server        string   `json:"server"`
	Tool          string   `json:"tool"`
	Effect        string   `json:"effect"`
	Reason        string   `json:"reason"`
	Rule          string   `json:"rule,omitempty"`
	Policy        string   `json:"policy"`
	PolicyVersion string   `json:"policy_version"`
	ArgumentNames []string `json:"argument_names"`
	// MoreArguments counts the names that were left out.
	MoreArguments int   `json:"more_arguments,omitzero"`
	LatencyMicros int64 `json:"latency_us"`
	// Key names the key that asked, and Replica the process that answered.
	Key     string `json:"key,omitempty"`
	Replica string `json:"replica,omitempty"`
	// Ending is never written on this line; a reader joins it from the outcome's.
	Ending
}

// Ending is how an allowed call ended.
type Ending struct {
	Outcome        string `json:"outcome,omitempty"`
	DurationMicros int64  `json:"duration_us,omitzero"`
	Refunded       bool   `json:"refunded,omitzero"`
}

// Outcome is the line written when a call's end is reported.
type Outcome struct {
	Header
	Ending
}

// Log writes whole lines, each call with one Write. It is safe for concurrent use.
type Log struct {
	mu  sync.Mutex
	out io.Writer
}

// New returns a log that writes to out.
func New(out io.Writer) *Log { return &Log{out: out} }

// Decided records a decision.
func (l *Log) Decided(d Decision) error {
	d.Version, d.Type, d.Time = formatVersion, "decision", d.Time.UTC()
	names := d.ArgumentNames
	d.ArgumentNames, d.MoreArguments = nil, max(0, len(names)-maxNames)
	for _, name := range names[:min(len(names), maxNames)] {
		d.ArgumentNames = append(d.ArgumentNames, strings.ToValidUTF8(name[:min(len(name), maxNameLength)], ""))
	}
	line, err := json.Marshal(d, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return l.write(append(line, '\n'))
}

// Ended records outcomes.
func (l *Log) Ended(outcomes []Outcome) error {
	var lines []byte
	for _, o := range outcomes {
		o.Version, o.Type, o.Time = formatVersion, "outcome", o.Time.UTC()
		line, err := json.Marshal(o)
		if err != nil {
			return err
		}
		lines = append(append(lines, line...), '\n')
	}
	return l.write(lines)
}

func (l *Log) write(lines []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.out.Write(lines)
	return err
}
