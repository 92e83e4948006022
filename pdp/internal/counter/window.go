package counter

import (
	"fmt"
	"strconv"
	"time"
)

// Window is a fixed span aligned to UTC: a name such as "minute", or a number of seconds.
type Window string

const day = 24 * 60 * 60

var windowSeconds = map[Window]int64{"second": 1, "minute": 60, "hour": 60 * 60, "day": day, "week": 7 * day}

// End returns when the window that holds now ends.
func (w Window) End(now time.Time) (time.Time, error) {
	if w == "month" {
		year, month, _ := now.UTC().Date()
		return time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC), nil
	}
	length, named := windowSeconds[w]
	if !named {
		var err error
		if length, err = strconv.ParseInt(string(w), 10, 64); err != nil || length <= 0 {
			return time.Time{}, fmt.Errorf("%q is not a window", w)
		}
	}
	var origin int64
	if w == "week" {
		origin = -3 * day // The Monday before 1970 began.
	}
	return time.Unix(origin+((now.Unix()-origin)/length+1)*length, 0).UTC(), nil
}

// Phrase completes "per ...".
func (w Window) Phrase() string {
	if _, err := strconv.Atoi(string(w)); err == nil {
		return string(w) + " seconds"
	}
	return string(w)
}
