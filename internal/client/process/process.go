// Package process knows the processes around this one: the ssh that started it, the worker that outlives it on
// Windows, and the browser that it opens.
package process

import (
	"os"
	"strconv"
	"sync"

	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// ParentArguments returns the command line of the process that started this one, or nil if the system hides it.
func ParentArguments() []string { return Arguments(os.Getppid()) }

// callerKey identifies the ssh that runs us. The start time tells it from an earlier process with the same id,
// and the host name from one on another machine that shares the home folder.
var callerKey = sync.OnceValue(func() string { return keyOf(CallerID(), startTime(CallerID())) })

func keyOf(id int, started string) string {
	host, _ := os.Hostname()
	return statedir.Name(host, strconv.Itoa(id), started)
}
