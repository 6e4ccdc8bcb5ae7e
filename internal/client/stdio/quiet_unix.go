//go:build unix

package stdio

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// InputMayCome reports whether stdin is a pipe that is empty so far, and still open.
func InputMayCome() bool {
	info, err := os.Stdin.Stat()
	if err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
		return false
	}
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(unix.Stdin), Events: unix.POLLIN}}, 0)
	return err == nil && ready == 0 || errors.Is(err, unix.EINTR)
}
