package process

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Arguments returns those of a process, starting with the program, or nil if they cannot be read.
func Arguments(id int) []string {
	block, err := unix.SysctlRaw("kern.procargs2", id)
	if err != nil {
		return nil
	}
	return parseProcArgs(block)
}

// startTime returns when a process started, in any form, or "" if that cannot be read.
func startTime(id int) string {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", id)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Proc.P_starttime.Nano())
}
