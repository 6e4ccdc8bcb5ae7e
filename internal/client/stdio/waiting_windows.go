package stdio

import (
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

var peekNamedPipe = windows.NewLazySystemDLL("kernel32.dll").NewProc("PeekNamedPipe")

// InputWaiting reports whether stdin is a file or a pipe that holds data. It takes none of it.
func InputWaiting() bool {
	info, err := os.Stdin.Stat()
	if err != nil || info.Mode().IsRegular() {
		return err == nil && info.Size() > 0
	}
	waiting, isOpen := peek()
	return isOpen && waiting > 0
}

// InputMayCome reports whether stdin is a pipe that is empty so far, and still open.
func InputMayCome() bool {
	waiting, isOpen := peek()
	return isOpen && waiting == 0
}

func peek() (waiting uint32, isOpenPipe bool) {
	ok, _, _ := peekNamedPipe.Call(os.Stdin.Fd(), 0, 0, 0, uintptr(unsafe.Pointer(&waiting)), 0)
	return waiting, ok != 0
}
