//go:build windows

package forward

import (
	"time"

	"golang.org/x/sys/windows"
)

func sendUrgentByte(socket uintptr) {
	var sent uint32
	buffer := windows.WSABuf{Len: 1, Buf: new(byte)}
	_ = windows.WSASend(windows.Handle(socket), &buffer, 1, &sent, windows.MSG_OOB, nil, nil)
}

// awaitReset gives a reset time to arrive.
func awaitReset(uintptr) { time.Sleep(probeTime) }
