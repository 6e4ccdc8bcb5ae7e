package ancestry

import (
	"fmt"
	"os"
	"strings"
)

func argumentsOf(id int) []string {
	commandLine, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", id))
	if err != nil || len(commandLine) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(commandLine), "\x00"), "\x00")
}
