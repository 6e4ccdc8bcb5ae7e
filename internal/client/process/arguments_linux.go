package process

import (
	"fmt"
	"os"
	"strings"
)

// Arguments returns those of a process, starting with the program, or nil if they cannot be read.
func Arguments(id int) []string {
	commandLine, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", id))
	if err != nil || len(commandLine) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(commandLine), "\x00"), "\x00")
}
