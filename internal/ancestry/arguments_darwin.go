package ancestry

import "golang.org/x/sys/unix"

func argumentsOf(id int) []string {
	block, err := unix.SysctlRaw("kern.procargs2", id)
	if err != nil {
		return nil
	}
	return parseProcArgs(block)
}
