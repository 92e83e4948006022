package replay

import (
	"maps"
	"slices"
	"time"

	"github.com/gavel-mcp/gavel/pdp/internal/counter"
)

// anyMark is no mark's name. It stands for all that a call may have set.
const anyMark = ""

// markBook is a replay's marks, by bearer and name.
type markBook map[counter.Bearer]map[string]life

// life is until when a mark is certainly carried, and until when it may be, in Unix microseconds as in the stores.
type life struct{ surely, maybe int64 }

func (b markBook) carried(bearer counter.Bearer, now time.Time) (names []string, certain bool) {
	certain = true
	for name, l := range b[bearer] {
		if l.surely > now.UnixMicro() {
			names = append(names, name)
		} else if l.maybe > now.UnixMicro() {
			certain = false
		}
	}
	slices.Sort(names)
	return names, certain
}

func (b markBook) set(bearer counter.Bearer, marks map[string]int64, now time.Time, surely bool) {
	for name, seconds := range marks {
		if b[bearer] == nil {
			b[bearer] = map[string]life{}
		}
		if _, has := b[bearer][name]; !has && !surely && len(b[bearer]) >= counter.MaxMarks {
			name = anyMark
		}
		l, ends := b[bearer][name], now.UnixMicro()+seconds*1e6
		if l.maybe = max(l.maybe, ends); surely {
			l.surely = max(l.surely, ends)
		}
		b[bearer][name] = l
	}
}

func (b markBook) remove(gone func(grant, name string, l life) bool) {
	for bearer, marks := range b {
		if maps.DeleteFunc(marks, func(name string, l life) bool { return gone(bearer.Grant, name, l) }); len(marks) == 0 {
			delete(b, bearer)
		}
	}
}
