package sshconn

import (
	"strings"
	"sync"
)

const maxBannerLength = 16 << 10

// A Banner is the text that an instance's sshd shows before a login. It comes too late to be the
// gateway's own SSH banner, so the login's first session shows it. Its zero value is ready to use.
type Banner struct {
	mu   sync.Mutex // guards text
	text string
}

// Add appends text, up to a cap.
func (b *Banner) Add(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.text += text[:min(len(text), maxBannerLength-len(b.text))]
}

// Take returns the text to its first caller alone.
func (b *Banner) Take() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	text := b.text
	b.text = ""
	return text
}

var toCRLF = strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")

// LineEnds returns text as a session must be sent it. A terminal is in raw mode, and needs CRLF.
func LineEnds(text string, hasTerminal bool) string {
	if !hasTerminal {
		return text
	}
	return toCRLF.Replace(text)
}
