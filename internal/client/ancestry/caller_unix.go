//go:build unix

package ancestry

import "os"

// CallerID returns the id of the ssh, or other program, that runs this one.
func CallerID() int { return os.Getppid() }

// SSHEnded returns a channel that is never closed, since here the streams tell that ssh has gone.
func SSHEnded() <-chan struct{} { return nil }
