package forwarding

import (
	"os"
	"syscall"
)

var passedSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}

// sentByTerminal is always true, since Windows tells every process on the console.
func sentByTerminal(os.Signal) bool { return true }
