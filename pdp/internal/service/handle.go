package service

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"strings"
	"time"
)

// A handle is a mark that says whether the store has a receipt for the call, the time, a secret and a
// checksum. The decision's id, which names that receipt too, is the time and a hash of the handle and
// the asker. So any replica takes a report, no log or store holds a handle, and nobody else's report
// counts. The time keeps new receipts together in the store's index. Older handles lack it.
const (
	markCharged = "C"
	markFree    = "F"
	timeBytes   = 5
	secretBytes = 20
	timeLength  = timeBytes * 8 / 5
	sumLength   = 10
	timedLength = 1 + (timeBytes+secretBytes)*8/5 + sumLength
	idLength    = 26
)

// appendHash appends up to 32 characters.
func (a asker) appendHash(to []byte, text string, length int) []byte {
	hashed := make([]byte, 0, 128)
	if a.Credential != nil {
		hashed = append(hashed, a.String()...)
	}
	sum := sha256.Sum256(append(append(hashed, 0), text...))
	return base32.StdEncoding.AppendEncode(to, sum[:20])[:len(to)+length]
}

func (a asker) newHandle(charged bool) string {
	mark := markFree
	if charged {
		mark = markCharged
	}
	var raw [timeBytes + secretBytes]byte
	binary.BigEndian.PutUint64(raw[:], uint64(time.Now().UnixMilli())<<(64-8*timeBytes))
	_, _ = rand.Read(raw[timeBytes:]) // It never fails.
	body := base32.StdEncoding.AppendEncode(append(make([]byte, 0, 96), mark...), raw[:])
	return string(a.appendHash(body, string(body), sumLength))
}

func (a asker) decisionID(handle string) string {
	id := make([]byte, 0, 64)
	if len(handle) == timedLength {
		id = append(id, handle[1:1+timeLength]...)
	}
	return string(a.appendHash(id, handle, idLength-len(id)))
}

// readHandle reports whether a handle has the form of one of the asker's.
func (a asker) readHandle(handle string) (charged, ok bool) {
	end := max(0, len(handle)-sumLength)
	return strings.HasPrefix(handle, markCharged), handle[end:] == string(a.appendHash(make([]byte, 0, 32), handle[:end], sumLength))
}
