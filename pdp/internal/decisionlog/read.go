package decisionlog

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/go-json-experiment/json"
)

// lineStart begins every line, and cannot occur inside one, where quotes are escaped.
var lineStart = []byte(`{"v":`)

// Newest returns up to limit of the newest decisions in dir that match, oldest first, each joined
// with its outcome. It also counts the damaged lines that it passed over.
func Newest(dir string, limit int, match func(Decision) bool) (decisions []Decision, damaged int, err error) {
	numbers, err := fileNumbers(dir)
	if err != nil {
		return nil, 0, err
	}
	r := reader{match: match, endings: map[string]Ending{}}
	for i := len(numbers) - 1; i >= 0 && len(r.found) < limit; i-- {
		if err := r.readBackwards(filePath(dir, numbers[i]), limit); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, 0, err
		}
	}
	slices.Reverse(r.found)
	return r.found, r.damaged, nil
}

// reader goes from the newest line to the oldest, so it meets each outcome before its decision.
type reader struct {
	match   func(Decision) bool
	endings map[string]Ending
	found   []Decision
	damaged int
}

func (r *reader) readBackwards(path string, limit int) error {
	rest, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	// Cutting at lineStart recovers a line that was appended to the torn end of another.
	for len(rest) > 0 && len(r.found) < limit {
		start := max(0, bytes.LastIndex(rest, lineStart))
		record, junk, _ := bytes.Cut(rest[start:], []byte("\n"))
		rest = rest[:start]

		var line Decision
		unreadable := json.Unmarshal(record, &line) != nil
		if unreadable || len(bytes.TrimSpace(junk)) > 0 {
			r.damaged++
		}
		if line.Version > formatVersion {
			return fmt.Errorf("%s has lines of format %d and this Gavel reads format %d; upgrade Gavel", path, line.Version, formatVersion)
		}
		if !unreadable {
			r.take(line)
		}
	}
	return nil
}

func (r *reader) take(line Decision) {
	switch line.Type {
	case "outcome":
		r.endings[line.ID] = line.Ending
	case "decision":
		line.Ending = r.endings[line.ID]
		delete(r.endings, line.ID)
		if r.match(line) {
			r.found = append(r.found, line)
		}
	}
}
