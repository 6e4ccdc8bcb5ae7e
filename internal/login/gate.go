// Package login makes sure that the instance knows a key at the moment when ssh offers it.
package login

import (
	"io"
	"time"
)

// Gate passes an SSH client's bytes on, but until its login is under way it holds
// each write back while Prepare runs. It changes no byte.
type Gate struct {
	To io.Writer

	// Prepare makes sure that the key is there.
	Prepare func()

	// ExtraWrites keeps the gate up for that many writes after the key exchange.
	ExtraWrites int

	// OnLogin is called once, when an SSH client is about to authenticate.
	OnLogin func()

	exchange keyExchange
}

// OwnKeyWrites covers the requests with which ssh offers a key and then signs, since
// between them it may ask for the passphrase of a user's own key.
const OwnKeyWrites = 4

// LongestLogin is how long after OnLogin ssh may still need its key file.
const LongestLogin = time.Minute

func (g *Gate) Write(p []byte) (int, error) {
	if !g.exchange.over() {
		g.Prepare()
		if g.exchange.observe(p); g.exchange.phase == encrypted {
			g.OnLogin()
		}
	} else if g.ExtraWrites > 0 && g.exchange.phase == encrypted {
		g.ExtraWrites--
		g.Prepare()
	}
	return g.To.Write(p)
}
