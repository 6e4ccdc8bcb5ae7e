package netdial

import "time"

const (
	// connectTimeout and handshakeTimeout each allow for three resends by TCP, and still
	// report a firewall that drops packets before the user gives up.
	connectTimeout   = 8 * time.Second
	handshakeTimeout = 8 * time.Second

	// responseTimeout allows for an API call that is slow, but not for one that is lost.
	responseTimeout = 15 * time.Second

	// stallTimeout is a head start, not a limit: a slow handshake can still win.
	stallTimeout = 1500 * time.Millisecond
	// stallMemory covers a working day, after which the machine may be on another network.
	stallMemory = 12 * time.Hour

	// spareLife covers a lookup and StartSession on a slow link. It is short, so that a server
	// is unlikely to give up on a silent connection just as we begin to use it.
	spareLife = 5 * time.Second

	// idleTimeout is below the 45 s at which some middleboxes forget a connection.
	idleTimeout = 20 * time.Second
)
