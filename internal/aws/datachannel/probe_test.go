package datachannel_test

import (
	"cmp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

func TestUploadFrameSize(t *testing.T) {
	for name, test := range map[string]struct {
		options   channel.Options
		frameSize int
		upload    int
		largest   int
		refusals  int32
	}{
		"accepted":      {upload: 20 << 20, largest: 16384},
		"smaller limit": {frameSize: 4096, upload: 1 << 20, largest: 4096},
		"turned off":    {frameSize: 1024, upload: 2 << 20, largest: 1024},
		"no backlog":    {upload: 10 << 10, largest: 1024},
		"dropped":       {options: channel.Options{MaxPayload: 1024}, upload: 1 << 20, largest: 16384, refusals: 1},
		"fatal": {
			options: channel.Options{MaxPayload: 1024, Oversize: channel.CloseOnOversized},
			upload:  1 << 20, largest: 16384, refusals: 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, test.options, func(t *testing.T, r *rig) {
				var refusals atomic.Int32
				r.config.FrameSize = cmp.Or(test.frameSize, 16384)
				r.on(datachannel.ProbeRefused, func() { refusals.Add(1) })
				transfer(t, r.dial(), r.peer, test.upload)()
				stats := r.session.Stats()
				if stats.LargestPayload != test.largest || stats.PeakFrameRate > 1000 ||
					refusals.Load() != test.refusals || stats.Oversized != int(test.refusals) {
					t.Errorf("%d refusals; %+v", refusals.Load(), stats)
				}
			})
		})
	}
}

func TestAPauseIsNotARefusal(t *testing.T) {
	onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
		r.config.FrameSize = 16384
		r.on(datachannel.ProbeRefused, func() { t.Error("refused") })
		conn := r.dial()
		r.exchange(conn)
		r.session.Pause() // the probe leaves before the news of this arrives
		time.AfterFunc(time.Minute, func() { r.session.Unpause(false) })
		transfer(t, conn, r.peer, 2<<20)()
		if stats := r.session.Stats(); stats.Up.Frames > 1000 {
			t.Errorf("the frames stayed small: %+v", stats)
		}
	})
}

func TestAStreamProbesOnceMoreAfterAChanceCut(t *testing.T) {
	onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
		var refused, accepted atomic.Int32
		r.config.FrameSize = 16384
		r.on(datachannel.ProbeRefused, func() { refused.Add(1) })
		r.on(datachannel.ProbeAccepted, func() { accepted.Add(1) })
		conn := r.dial()
		r.exchange(conn)
		time.AfterFunc(rtt/3, func() { r.session.Reset() })
		transfer(t, conn, r.peer, 100<<10)()
		time.Sleep(time.Minute)
		transfer(t, conn, r.peer, 100<<10)()
		if refused.Load() != 1 || accepted.Load() != 1 {
			t.Errorf("refused %d times, accepted %d", refused.Load(), accepted.Load())
		}
	})
}
