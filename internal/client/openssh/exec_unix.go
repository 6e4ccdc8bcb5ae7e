//go:build unix

package openssh

import "syscall"

// Become replaces this process with a program. It returns only on failure.
func Become(path string, arguments, environment []string) error {
	return syscall.Exec(path, append([]string{path}, arguments...), environment)
}
