package login

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/state"
)

func packet(message byte, body []byte) []byte {
	return append(append(binary.BigEndian.AppendUint32(nil, uint32(2+len(body))), 4, message), body...)
}

func TestTheGateFindsTheEndOfTheKeyExchangeInAnyPieces(t *testing.T) {
	decoy := packet(msgNewKeys, nil)
	before := slices.Concat([]byte("SSH-2.0-x\r\n"), packet(20, bytes.Repeat(decoy, 50)), packet(30, decoy))
	stream := slices.Concat(before, decoy, bytes.Repeat([]byte{0xff}, 100))
	for size := 1; size <= len(stream); size++ {
		var passed bytes.Buffer
		var logins []int
		preparedAt := 0
		gate := Gate{
			To:      &passed,
			Prepare: func() { preparedAt = passed.Len() },
			OnLogin: func() { logins = append(logins, passed.Len()) },
		}
		for piece := range slices.Chunk(stream, size) {
			_, _ = gate.Write(piece)
		}
		want := (len(before) + packetHead - 1) / size * size
		if !slices.Equal(logins, []int{want}) || preparedAt != want || !bytes.Equal(passed.Bytes(), stream) {
			t.Fatalf("pieces of %d: logins at %v, last prepared at %d, want %d", size, logins, preparedAt, want)
		}
	}
}

func TestTheGateStandsDownForOtherProtocols(t *testing.T) {
	prepared := 0
	gate := Gate{To: new(bytes.Buffer), Prepare: func() { prepared++ }, OnLogin: func() { t.Error("a login") }, ExtraWrites: 4}
	for range 3 {
		_, _ = gate.Write([]byte("GET /"))
	}
	if prepared != 1 {
		t.Errorf("prepared %d times", prepared)
	}
}

type countingPusher int

func (c *countingPusher) Push(context.Context, string, string, ssh.PublicKey) error {
	*c++
	return nil
}

type fakeKey struct {
	ssh.PublicKey
	name string
}

func (k fakeKey) Marshal() []byte { return []byte(k.name) }

func TestAPushIsSharedForThirtySecondsAndOnlyWithItsLike(t *testing.T) {
	dir := state.Dir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		var pushes countingPusher
		process := func(instance, user, key string) *Push {
			return &Push{Pusher: &pushes, State: dir, InstanceID: instance, User: user, Key: fakeKey{name: key}}
		}
		expect := func(p *Push, want countingPusher) {
			t.Helper()
			if err := p.Ensure(t.Context()); err != nil || pushes != want {
				t.Fatalf("%d pushes, want %d: %v", pushes, want, err)
			}
		}
		expect(process("i-1", "a", "k"), 1)
		time.Sleep(29 * time.Second)
		sharer := process("i-1", "a", "k")
		expect(sharer, 1)
		expect(process("i-2", "a", "k"), 2)
		expect(process("i-1", "b", "k"), 3)
		expect(process("i-1", "a", "other"), 4)
		time.Sleep(time.Second)
		expect(sharer, 5)
	})
}
