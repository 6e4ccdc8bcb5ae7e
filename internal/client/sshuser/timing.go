package sshuser

import "time"

const (
	// choiceLife is far longer than ssh takes from reading its configuration to starting `connect`.
	choiceLife = time.Minute

	// filesLockTimeout keeps a process that is stopped from holding up every login.
	filesLockTimeout = 5 * time.Second
)
