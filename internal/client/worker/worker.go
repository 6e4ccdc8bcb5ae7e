// Package worker lets a process on Windows hand its work to a child.
//
// Windows has no signal that asks a program to stop, so ssh ends its ProxyCommand outright. That
// would leave the session open and the key in place. A child survives, sees that its parent has
// gone, and cleans up. Other systems need none of this, and there no process is ever a worker.
package worker

// origin is what a worker knows of the process that started it. It is zero in any other process.
var origin = findOrigin()

type starter struct {
	gone   <-chan struct{}
	caller int
}

// Orphaned returns a channel that is closed when this worker's parent has ended, which asks it to stop.
func Orphaned() <-chan struct{} { return origin.gone }

// Caller returns the id of the process for which this worker's parent was run, if this is a worker.
func Caller() (id int, isWorker bool) { return origin.caller, origin.gone != nil }
