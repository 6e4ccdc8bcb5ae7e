package transfer

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
)

// progress counts the bytes that this run has to move.
type progress struct {
	total, done atomic.Int64
	entries     atomic.Int64 // files and folders still to be done

	terminal io.Writer // nil for none
	bar      *progressbar.ProgressBar
}

// entryCost is about the traffic that a file causes besides its content.
const entryCost = 512

func (p *progress) remaining() int64 {
	return p.total.Load() - p.done.Load() + entryCost*p.entries.Load()
}

// show and finish are called from one goroutine.
func (p *progress) show() {
	// The total grows as folders are listed, and a bar that has been full stays so.
	done, total := p.done.Load(), p.total.Load()
	if p.terminal == nil || done >= total {
		return
	}
	if p.bar == nil {
		p.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(p.terminal), progressbar.OptionShowBytes(true),
			progressbar.OptionShowCount(), progressbar.OptionSetWidth(24), progressbar.OptionThrottle(200*time.Millisecond),
			progressbar.OptionSetPredictTime(true), progressbar.OptionSetRenderBlankState(true))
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
