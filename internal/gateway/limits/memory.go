package limits

import (
	"os"
	"runtime"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
	"time"

	"go.uber.org/zap"
)

// shedPause is the time for connections to end once they are told to.
const shedPause = 2 * time.Second

// GuardMemory keeps the process within limits.memory, by ending connections if a collection is not enough.
// inUse is normally [LiveMemory].
func (l *Limits) GuardMemory(inUse func() int64, logger *zap.Logger) {
	// The last eighth is for the program's code, and for what the kernel keeps for its sockets.
	limit := int64(l.config().Limits.Memory) / 8 * 7
	if os.Getenv("GOMEMLIMIT") == "" {
		// Without this, garbage may grow as large as all that is in use.
		debug.SetMemoryLimit(limit)
	}
	// Any closer than this, collecting garbage would take most of the CPU.
	limit -= limit / 8
	if inUse() < limit {
		return
	}
	runtime.GC()
	live := inUse()
	if live < limit {
		return
	}
	if user, ended := l.Budget.Shed(); ended > 0 {
		logger.Error("out of memory; ending connections of the user who holds the most",
			zap.String("user", user), zap.Int("connections", ended), zap.Int64("bytes_in_use", live))
		// Without a pause, the next check would end more connections before these have gone.
		time.Sleep(shedPause)
	}
}

// LiveMemory returns the bytes that the last collection could not free.
func LiveMemory() int64 {
	samples := []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	runtimemetrics.Read(samples)
	return int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}
