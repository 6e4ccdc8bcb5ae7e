//go:build !linux && !windows

package stdio

import (
	"io/fs"
	"os"
)

// InputWaiting reports whether stdin is a file or a pipe that holds data, as far as its size tells.
func InputWaiting() bool {
	info, err := os.Stdin.Stat()
	return err == nil && info.Mode()&fs.ModeDevice == 0 && info.Size() > 0
}
