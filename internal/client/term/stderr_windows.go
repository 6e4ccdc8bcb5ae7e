package term

// ReclaimStderr has nothing to do on Windows, whose ssh has no ControlPersist.
func ReclaimStderr() {}

// StderrIsLost reports whether ssh has thrown stderr away.
func StderrIsLost() bool { return false }

// ReturnStderr undoes ReclaimStderr.
func ReturnStderr() {}

// Borrowed reports whether ReclaimStderr took the terminal.
func Borrowed() (job int, ok bool) { return 0, false }
