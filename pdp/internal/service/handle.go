package service

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"strings"
)

// A handle is a secret, a mark that says whether the store has a receipt for the call, and a checksum.
// The decision's id, which names that receipt too, is a hash of the handle and the asker. So any
// replica can take a report, no log or store holds a handle, and nobody else's report counts.
const (
	markCharged = "C"
	markFree    = "F"
	sumLength   = 10
	idLength    = 26
)

func (a asker) hash(text string) string {
	var identity string
	if a.Credential != nil {
		identity = a.String()
	}
	sum := sha256.Sum256([]byte(identity + "\x00" + text))
	return base32.StdEncoding.EncodeToString(sum[:])
}

func (a asker) newHandle(charged bool) string {
	mark := markFree
	if charged {
		mark = markCharged
	}
	body := mark + rand.Text()
	return body + a.hash(body)[:sumLength]
}

func (a asker) decisionID(handle string) string { return a.hash(handle)[:idLength] }

// readHandle reports whether a handle has the form of one of the asker's.
func (a asker) readHandle(handle string) (charged, ok bool) {
	body := handle[:max(0, len(handle)-sumLength)]
	return strings.HasPrefix(handle, markCharged), handle == body+a.hash(body)[:sumLength]
}
