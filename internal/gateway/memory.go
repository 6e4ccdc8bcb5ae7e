package gateway

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
	"time"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits/budget"
)

// returnMemory gives memory back once a burst of connections has passed. An idle Go
// program collects no garbage for minutes, so it would keep the burst's footprint.
func returnMemory(ctx context.Context, connections *registry) {
	ticker := time.NewTicker(memoryCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if connections.hasShrunk() {
			// Pooled buffers outlive one collection, so it takes two.
			runtime.GC()
			debug.FreeOSMemory()
		}
	}
}

// A memoryGuard keeps the process within limits.memory. It belongs to one goroutine.
type memoryGuard struct {
	config currentConfig
	ledger *budget.Pool
	logger *zap.Logger
	// ownsLimit is false if the operator has set GOMEMLIMIT.
	ownsLimit bool
	// inUse returns the bytes that no collection could free, as of the last one.
	inUse func() int64
}

func newMemoryGuard(config currentConfig, ledger *budget.Pool, logger *zap.Logger) *memoryGuard {
	ownsLimit := os.Getenv("GOMEMLIMIT") == ""
	return &memoryGuard{config: config, ledger: ledger, logger: logger, ownsLimit: ownsLimit, inUse: liveMemory}
}

func (m *memoryGuard) check() {
	// The last eighth is for the program's code, and for what the kernel keeps for its sockets.
	limit := int64(m.config().Limits.Memory) / 8 * 7
	if m.ownsLimit {
		// Without this, garbage may grow as large as all that is in use.
		debug.SetMemoryLimit(limit)
	}
	// Any closer than this, collecting garbage would take most of the CPU.
	limit -= limit / 8
	if m.inUse() < limit {
		return
	}
	runtime.GC()
	inUse := m.inUse()
	if inUse < limit {
		return
	}
	if user, ended := m.ledger.Shed(); ended > 0 {
		m.logger.Error("out of memory; ending connections of the user who holds the most",
			zap.String("user", user), zap.Int("connections", ended), zap.Int64("bytes_in_use", inUse))
		// They must have time to go, or more would be ended than is needed.
		time.Sleep(shedPause)
	}
}

func liveMemory() int64 {
	samples := []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	runtimemetrics.Read(samples)
	return int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}
