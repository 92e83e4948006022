package service

import (
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// The service works on up to maxCalls at once, with the bytes of largestAtOnce of the largest size.
const (
	maxCalls      = 4096
	largestAtOnce = 4
	leastLargest  = 16 << 20
)

// load weighs a call by its size, and a small one as its share of maxCalls.
type load struct {
	largest int64
	taken   atomic.Int64
}

// admit sheds a call that does not fit. Otherwise the caller gives its weight back when it is done.
func (d *Decisions) admit(size int) (weight int64, err error) {
	const whole = maxCalls / largestAtOnce
	weight = 1 + min(int64(size)/(d.load.largest/whole), whole-1)
	if d.load.taken.Add(weight) <= maxCalls {
		return weight, nil
	}
	d.load.taken.Add(-weight)
	d.Metrics.Rejected.WithLabelValues(codes.ResourceExhausted.String()).Inc()
	return 0, status.Errorf(codes.ResourceExhausted, "the decision service is overloaded: it works on %d calls at once, or %d of the largest size; try again soon", maxCalls, largestAtOnce)
}
