// Package process knows the processes around this one: the ssh that started it, the worker that outlives it on
// Windows, and the browser that it opens.
package process

import "os"

// ParentArguments returns the command line of the process that started this one, or nil if the system hides it.
func ParentArguments() []string { return Arguments(os.Getppid()) }
