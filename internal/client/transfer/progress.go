package transfer

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
)

// barInterval keeps the progress bar from flickering.
const barInterval = 200 * time.Millisecond

// progress counts the bytes that this run has to move.
type progress struct {
	total, done atomic.Int64
	// The steps not yet taken are counted apart, since a file's size is sure only once it is open.
	plannedBytes, plannedSteps atomic.Int64

	terminal io.Writer // nil for none
	bar      *progressbar.ProgressBar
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

// show and finish are called from one goroutine.
func (p *progress) show() {
	// The total can still change, and a bar that has been full stays so.
	done, total := p.done.Load(), p.total.Load()+p.plannedBytes.Load()
	if p.terminal == nil || done >= total {
		return
	}
	if p.bar == nil {
		p.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(p.terminal),
			progressbar.OptionShowBytes(true),
			progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(24),
			progressbar.OptionThrottle(barInterval),
			progressbar.OptionSetPredictTime(true),
			progressbar.OptionSetRenderBlankState(true))
	}
	if total != p.bar.GetMax64() {
		_ = p.bar.Set64(min(done, p.bar.GetMax64()-1))
		p.bar.ChangeMax64(total)
	}
	_ = p.bar.Set64(done)
}

func (p *progress) finish(complete bool) {
	if p.bar == nil {
		return
	}
	if complete {
		_ = p.bar.Finish()
	}
	_, _ = io.WriteString(p.terminal, "\n")
}
