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
	command.Env, command.Stdin, command.Stdout, command.Stderr = environment, os.Stdin, os.Stdout, os.Stderr
	if err := command.Run(); command.ProcessState == nil {
		return err
	}
	os.Exit(command.ProcessState.ExitCode())
	return nil
}
