package process

import "golang.org/x/sys/unix"

// Arguments returns those of a process, starting with the program, or nil if they cannot be read.
func Arguments(id int) []string {
	block, err := unix.SysctlRaw("kern.procargs2", id)
	if err != nil {
		return nil
	}
	return parseProcArgs(block)
}
