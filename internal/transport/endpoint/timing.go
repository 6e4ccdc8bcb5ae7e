package endpoint

import "time"

const (
	// maxLifetime is the longest that AWS keeps a tunnel.
	maxLifetime = time.Hour
	// lifetimeMargin allows for a service that rounds the lifetime down, or whose clock runs fast.
	lifetimeMargin = 30 * time.Second
	// lifetimeMemory is how long a raised cap can go unnoticed.
	lifetimeMemory = time.Hour

	// signatureLife is the AWS CLI's. The signature is needed only for the upgrade.
	signatureLife = time.Minute
	// openTimeout bounds one upgrade, with its TCP and TLS handshakes.
	openTimeout = 30 * time.Second
	// openAttempts and firstRetryDelay, which doubles, give a full endpoint a few seconds to free a place.
	openAttempts    = 4
	firstRetryDelay = 400 * time.Millisecond

	// greetingTimeout is how long a dial waits to learn whether the endpoint has reached sshd.
	greetingTimeout = 30 * time.Second
	// otherGreetingTimeout is shorter, because the server on another port may wait for its client to speak.
	otherGreetingTimeout = 3 * time.Second

	// pongTimeout is when an endpoint that has answered no ping is taken never to do so.
	pongTimeout = 10 * time.Second
	// closeTimeout bounds the delivery of what is still on its way at Close.
	closeTimeout = 15 * time.Second
)
