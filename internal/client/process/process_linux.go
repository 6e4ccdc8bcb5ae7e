package process

import (
	"bytes"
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

// startTime returns when a process started, in any form, or "" if that cannot be read.
func startTime(id int) string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", id))
	// It is the 20th field after the program's name, which is in parentheses and may hold anything.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 20 {
		return ""
	}
	return fields[19]
}
