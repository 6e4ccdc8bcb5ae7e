package transfer

import (
	"io"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/schollz/progressbar/v3"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
)

// progress counts the bytes that this run has to move.
type progress struct {
	total, done atomic.Int64
	// The steps not yet taken are counted apart, since a file's size is sure only once it is open.
	plannedBytes, plannedSteps atomic.Int64
}

// stepCost is about the traffic that a file causes besides its content.
const stepCost = 512

// expect adds a step to those not yet taken, or with a sign of -1 takes it away.
func (p *progress) expect(step *plan.Step, sign int64) {
	if step.Err == nil && !step.Unchanged {
		p.plannedSteps.Add(sign)
		p.plannedBytes.Add(sign * bytesOf(step))
	}
}

// bytesOf is what a step has to move.
func bytesOf(step *plan.Step) int64 {
	if step.Err != nil || step.Unchanged || !step.Info.Mode.IsRegular() {
		return 0
	}
	return step.Info.Size
}

func (p *progress) remaining() int64 {
	return p.total.Load() + p.plannedBytes.Load() - p.done.Load() + stepCost*p.plannedSteps.Load()
}

// A Bar shows the progress of any number of copies. Its zero value is ready to use, from any goroutine.
type Bar struct {
	mu    sync.Mutex
	parts []*progress
	bar   *progressbar.ProgressBar
}

func (b *Bar) add(part *progress) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.parts = append(b.parts, part)
}

// String returns the bar as it now stands, which is empty until there is something to copy.
func (b *Bar) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	var done, total int64
	for _, part := range b.parts {
		done += part.done.Load()
		total += part.total.Load() + part.plannedBytes.Load()
	}
	if total <= 0 {
		return ""
	}
	if b.bar == nil {
		b.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(io.Discard),
			progressbar.OptionShowBytes(true),
			progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(16),
			progressbar.OptionSetPredictTime(true))
		return "" // It has had no time in which to measure a speed.
	}
	// The total can still change, and a bar that has been full stays so.
	if total != b.bar.GetMax64() {
		_ = b.bar.Set64(min(done, total-1, b.bar.GetMax64()-1))
		b.bar.ChangeMax64(total)
	}
	_ = b.bar.Set64(min(done, total-1))
	return strings.TrimSpace(b.bar.String())
}
