package login

import "time"

const (
	// freshFor leaves half of a pushed key's minute for the login itself.
	freshFor = 30 * time.Second

	// pushTimeout is within the two minutes that sshd allows a login.
	pushTimeout = 90 * time.Second

	// pushLockTimeout keeps another process that is stuck, or stopped, from using up pushTimeout.
	pushLockTimeout = 15 * time.Second

	// pushRecordLife is when the record of a push is swept away. It has long been useless by then.
	pushRecordLife = time.Hour

	// LongestLogin is how long after its key exchange ssh may still need its key file.
	LongestLogin = time.Minute

	// handshakeTimeout allows for a busy host, and is within the time that sshd allows.
	handshakeTimeout = time.Minute

	// consoleTimeout allows for the throttling of many first logins at once.
	consoleTimeout = 20 * time.Second
)
