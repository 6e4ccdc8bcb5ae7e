package stdio

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// InputWaiting reports whether stdin is a file or a pipe that holds data. It takes none of it.
func InputWaiting() bool {
	info, err := os.Stdin.Stat()
	if err != nil || info.Mode()&fs.ModeDevice != 0 {
		return false
	}
	waiting, err := unix.IoctlGetUint32(unix.Stdin, unix.TIOCINQ)
	return err == nil && waiting > 0
}
