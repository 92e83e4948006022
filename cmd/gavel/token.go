package main

import (
	"io"
	"os"
	"regexp"
	"strings"
)

// tokenVariable has no flag, which would show the token in the process list.
const tokenVariable = envPrefix + "TOKEN"

const webhookSecretVariable = envPrefix + "WEBHOOK_SECRET"

func ownToken() string { return strings.TrimSpace(os.Getenv(tokenVariable)) }

// madeToken matches what "gavel grant" and "gavel key" print.
var madeToken = regexp.MustCompile(`gavel_[A-Z2-7]{52}`)

// holdsToken also knows a token that was not made by Gavel, if it is this process's and is no common word.
func holdsToken(text string) bool {
	own := ownToken()
	return madeToken.MatchString(text) || len(own) >= 16 && strings.Contains(text, own)
}

// redacting hides tokens that were typed where a name belongs. Each Write must be whole lines.
type redacting struct{ out io.Writer }

func (r redacting) Write(lines []byte) (int, error) {
	_, err := r.out.Write(madeToken.ReplaceAllLiteral(lines, []byte("[token]")))
	return len(lines), err
}
