//go:build !windows

package awsconfig

import "syscall"

// Detached starts a process that cannot open our terminal.
func Detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
