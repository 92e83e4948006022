package main

import "runtime"

// These are the bytes of garbage that may build up, beyond what the collector allows by itself.
const (
	stdioHeadroom   = 8 << 20
	gatewayHeadroom = 12 << 20
	serviceHeadroom = 32 << 20
)

// collectLessOften keeps a block that is never touched, and so never resident. Go collects when the heap
// has doubled, which for a small heap under load is every few hundred calls. A higher GOGC would
// instead multiply the memory that a large message takes.
func collectLessOften(headroom int) (release func()) {
	block := make([]byte, headroom)
	return func() { runtime.KeepAlive(block) }
}
