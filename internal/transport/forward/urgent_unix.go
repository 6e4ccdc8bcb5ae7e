//go:build unix

package forward

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

func sendUrgentByte(socket uintptr) { _ = unix.Send(int(socket), []byte{0}, unix.MSG_OOB) }

// awaitReset returns when the socket has failed, or after probeTime.
func awaitReset(socket uintptr) {
	deadline := time.Now().Add(probeTime)
	for {
		// With no event asked for, only an error or a hang-up ends the poll early.
		timeout := max(0, time.Until(deadline).Milliseconds())
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(socket)}}, int(timeout))
		if !errors.Is(err, unix.EINTR) {
			return
		}
	}
}
