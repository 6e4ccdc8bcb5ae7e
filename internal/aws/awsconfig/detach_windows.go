package awsconfig

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// Detached starts a process that cannot open our console.
func Detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS}
}
