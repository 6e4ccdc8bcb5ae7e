package datachannel_test

import (
	"bytes"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

// tightAllowance is always crowded, and has 1 MiB of spool.
type tightAllowance struct {
	held    atomic.Int64
	most    atomic.Int64
	spooled atomic.Int64
}

var errOverSpool = errors.New("over the allowance")

func (a *tightAllowance) Hold(size int64) { a.most.Store(max(a.most.Load(), a.held.Add(size))) }

func (a *tightAllowance) Yield() {}

func (a *tightAllowance) Crowded() bool { return true }

func (a *tightAllowance) ReserveSpool(size int64) error {
	if a.spooled.Load()+size > 1<<20 {
		return errOverSpool
	}
	a.spooled.Add(size)
	return nil
}

func (a *tightAllowance) ReleaseSpool(size int64) { a.spooled.Add(-size) }

func (r *rig) dialWithin(share datachannel.Allowance) *datachannel.Conn {
	r.config.Allowance = share
	conn, err := datachannel.Dial(r.t.Context(), r.ticket, r.config)
	if err != nil {
		r.t.Fatal(err)
	}
	return conn
}

func TestACrowdedUploadKeepsLittleInFlightAndArrivesWhole(t *testing.T) {
	onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
		var share tightAllowance
		r.config.FrameSize = 16384
		conn := r.dialWithin(&share)
		sent := bytes.Repeat([]byte("0123456789"), 100_000)
		go func() { _, _ = conn.Write(sent) }()
		received := make([]byte, len(sent))
		if _, err := io.ReadFull(r.peer, received); err != nil || !bytes.Equal(received, sent) {
			t.Errorf("the upload differs: %v", err)
		}
		_ = conn.Close()
		if most := share.most.Load(); most < 16<<10 || most > 32<<10 || share.held.Load() != 0 {
			t.Errorf("%d bytes were in flight, and %d are still counted", most, share.held.Load())
		}
	})
}

func TestOutputPastTheAllowancesSpoolIsAnError(t *testing.T) {
	onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
		var share tightAllowance
		conn := r.dialWithin(&share)
		r.exchange(conn)
		go func() { _, _ = r.peer.Write(make([]byte, 6<<20)) }()
		time.Sleep(time.Minute)
		kept, err := io.Copy(io.Discard, conn)
		if !errors.Is(err, datachannel.ErrUnread) || !errors.Is(err, errOverSpool) || kept < 4<<20 {
			t.Errorf("after %d bytes: %v", kept, err)
		}
		_ = conn.Close()
		if share.spooled.Load() != 0 {
			t.Errorf("%d bytes are still counted", share.spooled.Load())
		}
	})
}

// busyAllowance makes a session wait for its turn, from when busy is set until turn is closed.
type busyAllowance struct {
	tightAllowance
	busy atomic.Bool
	turn chan struct{}
}

func (a *busyAllowance) Yield() {
	if a.busy.Load() {
		<-a.turn
	}
}

func TestAnUploadWaitsForItsUsersTurn(t *testing.T) {
	onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
		share := busyAllowance{turn: make(chan struct{})}
		conn := r.dialWithin(&share)
		r.exchange(conn)
		time.Sleep(time.Second)
		share.busy.Store(true)
		const wait = 2 * time.Second
		began := time.Now()
		time.AfterFunc(wait, func() { close(share.turn) })
		if _, err := conn.Write([]byte("x")); err != nil {
			t.Error(err)
		}
		_, err := io.ReadFull(r.peer, make([]byte, 1))
		if took := time.Since(began); err != nil || took < wait {
			t.Errorf("the byte came after %v: %v", took, err)
		}
		_ = conn.Close()
	})
}
