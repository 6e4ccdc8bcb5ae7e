package datachannel

// An Allowance is one session's part in budgets that it shares. It is safe for concurrent use.
type Allowance interface {
	// Hold counts bytes that are kept in memory. A negative size gives them back.
	Hold(size int64)
	// Crowded reports whether the session should keep as little in memory as it can.
	Crowded() bool
	// Yield lets other users' work go first. It waits only for the CPU, and is called with no lock held.
	Yield()
	// ReserveSpool counts bytes that are about to go to a temporary file, or says why they may not.
	ReserveSpool(size int64) error
	// ReleaseSpool gives back what ReserveSpool counted.
	ReleaseSpool(size int64)
}
