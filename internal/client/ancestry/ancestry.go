// Package ancestry tells which process started this one.
package ancestry

import (
	"context"
	"os"
)

// A Process is a running program.
type Process struct {
	ID int
	// Arguments start with the program.
	Arguments []string
}

// Parent returns the process that started this one, if the system shows its arguments.
func Parent(context.Context) (Process, bool) {
	id := os.Getppid()
	arguments := Arguments(id)
	if len(arguments) == 0 {
		return Process{}, false
	}
	return Process{ID: id, Arguments: arguments}, true
}
