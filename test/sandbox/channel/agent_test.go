package channel

import (
	"io"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/memnet"
)

func TestEarlyData(t *testing.T) {
	withRig(t, Options{EarlyLoss: time.Second, DialDelay: time.Second}, func(r *rig) {
		r.handshake()
		r.send(1, payloadData, []byte("lost"))
		r.expectAck(1)
		time.Sleep(1500 * time.Millisecond)
		r.send(2, payloadData, []byte("resent"))
		r.expectSilence()
		r.send(2, payloadData, []byte("resent"))
		r.expectAck(2)
		r.expectDelivered("resent")
	})
}

func TestUploadIsPutInOrder(t *testing.T) {
	withRig(t, Options{}, func(r *rig) {
		r.connect()
		for _, f := range []frame{
			{sequence: 3, payloadType: payloadData, payload: []byte("b")},
			{sequence: 2, payloadType: 3, payload: []byte("ignored")},
			{sequence: 1, payloadType: payloadData, payload: []byte("a")},
			{sequence: 1, payloadType: payloadData, payload: []byte("a")},
		} {
			r.send(f.sequence, f.payloadType, f.payload)
			r.expectAck(f.sequence)
		}
		r.expectDelivered("ab")
		r.send(4, payloadFlag, be.AppendUint32(nil, flagTerminate))
		r.expectAck(4)
		r.expect(typeClosed)
		if stats := r.session.Stats(); stats.Ending != EndedByFlag || len(stats.Violations) > 0 {
			r.Errorf("stats are %+v", stats)
		}
	})
}

func TestAcknowledgementWaitsForDestination(t *testing.T) {
	withRig(t, Options{SendBuffer: -1}, func(r *rig) {
		r.connect()
		r.send(1, payloadData, make([]byte, memnet.DefaultBuffer+1))
		r.expectSilence()
		_, err := io.CopyN(io.Discard, r.destination, 1)
		must(r.T, err)
		r.expectAck(1)
	})
}

func TestDownloadIsPacedAndOnlyTheOldestIsResent(t *testing.T) {
	const rtt = 30 * time.Millisecond
	withRig(t, Options{RTT: rtt}, func(r *rig) {
		r.connect()
		began := time.Now()
		r.produce(50 * chunkSize)
		first := r.expect(typeOutput)
		for range 49 {
			r.expect(typeOutput)
		}
		if took, want := time.Since(began), rtt/2+49*chunkInterval; took != want {
			r.Errorf("50 frames took %v, want %v", took, want)
		}
		for range 3 {
			if f := r.expect(typeOutput); f.id != first.id || f.created != first.created {
				r.Fatalf("frame %d is not a copy of the oldest", f.sequence)
			}
		}
	})
}

func TestClientThatDoesNotReadHoldsAgentBack(t *testing.T) {
	withRig(t, Options{RTT: 30 * time.Millisecond}, func(r *rig) {
		r.connect()
		r.produce(10 << 20)
		time.Sleep(time.Minute)
		if sent := r.session.Stats().Down.Bytes; sent > agentSocketBuffer+256<<10 {
			r.Errorf("the agent sent %d bytes", sent)
		}
	})
}

func TestWhatWaitsInTheAgentsSocketIsLostAtTheEnd(t *testing.T) {
	withRig(t, Options{}, func(r *rig) {
		r.connect()
		const size = 2 << 20
		_, err := r.destination.Write(make([]byte, size))
		must(r.T, err)
		must(r.T, r.destination.Close())
		<-r.session.Done()
		next := int64(2)
		for f := <-r.frames; f.messageType != typeClosed; f = <-r.frames {
			if f.sequence > next {
				r.Fatalf("frame %d left a gap to see", f.sequence)
			}
			next = max(next, f.sequence+1)
		}
		if next*chunkSize > size/2 {
			r.Errorf("%d frames arrived", next)
		}
	})
}

func TestAFrameIsDoubledIfTheAgentCannotAcknowledgeIt(t *testing.T) {
	withRig(t, Options{SendBuffer: -1}, func(r *rig) {
		r.connect()
		r.send(1, payloadData, make([]byte, memnet.DefaultBuffer))
		r.expectAck(1)
		r.send(2, payloadData, []byte("twice"))
		r.expectSilence()
		r.session.CutAgent(time.Second, false)
		_, err := io.CopyN(io.Discard, r.destination, memnet.DefaultBuffer)
		must(r.T, err)
		r.expectSilence()
		r.send(2, payloadData, []byte("twice"))
		r.expectAck(2)
		r.expectDelivered("twicetwice")
	})
}

func TestMissedAcknowledgementDelaysTheEnd(t *testing.T) {
	withRig(t, Options{MissedAcks: 1}, func(r *rig) {
		r.handshake()
		time.Sleep(10 * time.Millisecond)
		must(r.T, r.destination.Close())
		began := time.Now()
		<-r.session.Done()
		stats := r.session.Stats()
		if time.Since(began) != drainLimit || stats.Resent == 0 || stats.Ending != DestinationClosed {
			r.Errorf("after %v, stats are %+v", time.Since(began), stats)
		}
	})
}

func TestAcknowledgedDataIsLostIfTheDestinationWritesAfterTheEnd(t *testing.T) {
	const frames = 500
	for _, talks := range []bool{false, true} {
		withRig(t, Options{}, func(r *rig) {
			r.connect()
			for n := range int64(frames) {
				r.send(1+n, payloadData, make([]byte, chunkSize))
				if f := <-r.frames; f.messageType != typeAcknowledge {
					r.Fatalf("got %+v", f)
				}
			}
			r.session.Close("")
			time.Sleep(time.Second)
			if talks {
				_, _ = r.destination.Write([]byte("progress"))
				time.Sleep(time.Second)
			}
			got, err := io.ReadAll(r.destination)
			if whole := len(got) == frames*chunkSize && err == nil; whole == talks {
				r.Errorf("talks: %v; got %d bytes, then %v", talks, len(got), err)
			}
		})
	}
}
