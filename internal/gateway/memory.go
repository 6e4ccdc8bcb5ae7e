package gateway

import (
	"runtime"
	"runtime/debug"
	"time"
)

const memoryCheck = 15 * time.Second

// returnMemory gives memory back once a burst of connections has passed. An idle Go
// program collects no garbage for minutes, so it would keep the burst's footprint.
func (g *Gateway) returnMemory() {
	ticker := time.NewTicker(memoryCheck)
	defer ticker.Stop()
	for {
		select {
		case <-g.life.Done():
			return
		case <-ticker.C:
		}
		g.mu.Lock()
		ebbed := len(g.connections) < g.peak/2
		if ebbed {
			g.peak = len(g.connections)
		}
		g.mu.Unlock()
		if ebbed {
			runtime.GC() // pooled buffers outlive one collection
			debug.FreeOSMemory()
		}
	}
}
