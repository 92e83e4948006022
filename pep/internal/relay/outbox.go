package relay

import (
	"context"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// patience is how long a call that is being decided holds up the messages behind it. The
	// client's order is kept in the usual case, and one slow decision stalls nothing else.
	patience = 100 * time.Millisecond
	// The outbox holds at most maxHeld messages, and the bytes of heldLargest of the largest size.
	maxHeld     = 1024
	heldLargest = 4
)

// outbox holds the client's messages on their way to the server.
type outbox struct {
	queue       chan *letter
	room        *semaphore.Weighted
	capacity    int64
	leastWeight int64
	stallTime   time.Duration
	// stalled belongs to the goroutine that calls post.
	stalled bool
	// sending makes a call's last check and its write one step, so its cancellation cannot get between.
	sending sync.Mutex
}

// letter is one message in the outbox.
type letter struct {
	// ready is closed when the message may go. It is nil for one that needs no decision.
	ready <-chan struct{}
	// reached, unless it is nil, is closed once those before it have had their turn.
	reached chan struct{}
	send    func()
	weight  int64
	posted  time.Time
}

func newOutbox(maxMessage int, stallTime time.Duration) *outbox {
	capacity := heldLargest * min(max(int64(maxMessage), 16<<20), math.MaxInt64/heldLargest)
	return &outbox{
		queue:       make(chan *letter, maxHeld),
		room:        semaphore.NewWeighted(capacity),
		capacity:    capacity,
		leastWeight: capacity/maxHeld + 1,
		stallTime:   stallTime,
	}
}

// post queues a message of size bytes. While the outbox is full it blocks, as a full pipe would.
// Once that has lasted too long it fails at once until there is room, so that the client's input
// is read to its end even if the server never reads again.
func (o *outbox) post(ctx context.Context, size int, l *letter) bool {
	weight := max(int64(size), o.leastWeight)
	if !o.room.TryAcquire(weight) {
		ctx, cancel := context.WithTimeout(ctx, o.stallTime)
		defer cancel()
		if o.stalled = o.stalled || o.room.Acquire(ctx, weight) != nil; o.stalled {
			return false
		}
	}
	o.stalled = false
	l.weight, l.posted = weight, time.Now()
	o.queue <- l
	return true
}

// postIfRoom queues a small message, or drops it if the outbox is full.
func (o *outbox) postIfRoom(send func()) {
	if o.room.TryAcquire(o.leastWeight) {
		o.queue <- &letter{send: send, weight: o.leastWeight}
	}
}

func (o *outbox) run() {
	for l := range o.queue {
		if l.reached != nil {
			close(l.reached)
		}
		if l.ready == nil || l.readyInTime() {
			o.deliver(l)
			continue
		}
		go func() {
			<-l.ready
			o.deliver(l)
		}()
	}
}

func (l *letter) readyInTime() bool {
	select {
	case <-l.ready:
		return true
	default:
	}
	select {
	case <-l.ready:
		return true
	case <-time.After(time.Until(l.posted.Add(patience))):
		return false
	}
}

func (o *outbox) deliver(l *letter) {
	defer o.room.Release(l.weight)
	o.sendNow(l.send)
}

// sendNow takes no room, so it works while a flush waits for all of that.
func (o *outbox) sendNow(send func()) {
	o.sending.Lock()
	defer o.sending.Unlock()
	send()
}

func (o *outbox) flush(ctx context.Context) {
	if o.room.Acquire(ctx, o.capacity) == nil {
		o.room.Release(o.capacity)
	}
}

// close waits for the last message and ends run. It keeps all the room, so nothing more is posted.
func (o *outbox) close() {
	_ = o.room.Acquire(context.Background(), o.capacity) // Only its context could fail it.
	close(o.queue)
}
