package openssh

import (
	"os"
	"os/exec"
	"os/signal"
)

// Become runs a program and exits as it does. It returns only on failure.
func Become(path string, arguments, environment []string) error {
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // Ctrl-C is the program's to handle
	command := exec.Command(path, arguments...)
	command.Env = environment
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := command.Run()
	if command.ProcessState == nil {
		return err
	}
	os.Exit(command.ProcessState.ExitCode())
	return nil
}
