// Package ancestry tells which process started this one.
package ancestry

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// A Process is a running program.
type Process struct {
	ID int
	// Arguments start with the program. Where there is no /proc, one with a space comes in pieces.
	Arguments []string
}

// Parent returns the process that started this one.
func Parent(ctx context.Context) (Process, bool) { return describe(ctx, os.Getppid()) }

func describe(ctx context.Context, id int) (Process, bool) {
	if process, found := fromProc(id); found {
		return process, true
	}
	return fromPS(ctx, id)
}

func fromProc(id int) (Process, bool) {
	commandLine, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", id))
	if err != nil {
		return Process{}, false
	}
	return Process{ID: id, Arguments: strings.Split(strings.TrimSuffix(string(commandLine), "\x00"), "\x00")}, true
}

func fromPS(ctx context.Context, id int) (Process, bool) {
	ps := exec.CommandContext(ctx, "ps", "-ww", "-o", "args=", "-p", strconv.Itoa(id))
	ps.Env = append(os.Environ(), "LC_ALL=C")
	output, err := ps.Output()
	arguments := strings.Fields(string(output))
	if err != nil || len(arguments) == 0 {
		return Process{}, false
	}
	return Process{ID: id, Arguments: arguments}, true
}
