package datachannel

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
)

func sampleFrame() frame {
	return frame{
		kind: kindOutput, created: time.UnixMilli(1_700_000_000_000), seq: 7, flags: 1,
		id: uuid.MustParse("00112233-4455-6677-8899-aabbccddeeff"), payloadType: payloadData, payload: []byte("hello"),
	}
}

func TestFrameSwapsTheHalvesOfItsID(t *testing.T) {
	f := sampleFrame()
	if got := fmt.Sprintf("%x", f.appendTo(nil)[offsetID:offsetDigest]); got != "8899aabbccddeeff0011223344556677" {
		t.Errorf("id on the wire is %s", got)
	}
}

func TestParseFrameIgnoresThePayloadLength(t *testing.T) {
	f := sampleFrame()
	message := f.appendTo(nil)
	binary.BigEndian.PutUint32(message[offsetPayloadLength:], 2)
	if got, err := parseFrame(message); err != nil || string(got.payload) != "hello" {
		t.Errorf("got %q, %v", got.payload, err)
	}
}

func TestParseFrameChecksTheDigestOfData(t *testing.T) {
	f := sampleFrame()
	message := f.appendTo(nil)
	message[len(message)-1] ^= 1
	if _, err := parseFrame(message); !errors.Is(err, errBadDigest) {
		t.Errorf("got %v", err)
	}
}

// serviceFrame has NUL padding, and zero for all but its type and header length.
func serviceFrame(kind frameKind, headerLength uint32, size int, payload string) []byte {
	message := make([]byte, size)
	binary.BigEndian.PutUint32(message, headerLength)
	copy(message[offsetKind:], kind)
	return append(message, payload...)
}

func TestParseFrameToleratesTheServicesFrames(t *testing.T) {
	const closed = `{"SessionId":"s","Output":"idle timeout"}`
	for name, test := range map[string]struct {
		message []byte
		kind    frameKind
		reason  string
	}{
		"closed, short header": {serviceFrame(kindClosed, 112, 116, closed), kindClosed, "idle timeout"},
		"closed, full header":  {serviceFrame(kindClosed, 116, 120, closed), kindClosed, "idle timeout"},
		"closed, zero header":  {serviceFrame(kindClosed, 0, 120, closed+"\x00"), kindClosed, "idle timeout"},
		"closed, truncated":    {serviceFrame(kindClosed, 112, 40, ""), kindClosed, ""},
		"pause, zero header":   {serviceFrame(kindPause, 0, 120, ""), kindPause, ""},
		"start, type alone":    {serviceFrame(kindStart, 0, 36, ""), kindStart, ""},
	} {
		f, err := parseFrame(test.message)
		if err != nil || f.kind != test.kind || closeReason(f.payload) != test.reason {
			t.Errorf("%s: got %q with reason %q, %v", name, f.kind, closeReason(f.payload), err)
		}
	}
}

func FuzzParseFrame(f *testing.F) {
	data := sampleFrame()
	ack := receipt{seq: 3}.frame(time.UnixMilli(1))
	f.Add(data.appendTo(nil))
	f.Add(ack.appendTo(nil))
	f.Add(serviceFrame(kindClosed, 112, 116, `{"Output":"x"}`))
	f.Add(serviceFrame(kindOutput, 1<<32-1, 120, ""))
	f.Add(serviceFrame(kindPause, 0, 36, ""))
	f.Fuzz(func(t *testing.T, message []byte) {
		first, err := parseFrame(message)
		if err != nil {
			return
		}
		closeReason(first.payload)
		parseAck(first.payload)
		if !bytes.HasSuffix(message, first.payload) {
			t.Fatal("the payload is not the end of the message")
		}
		second, err := parseFrame(first.appendTo(nil))
		if err != nil || second.kind != first.kind || second.seq != first.seq || second.id != first.id ||
			second.payloadType != first.payloadType || !bytes.Equal(second.payload, first.payload) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}

func TestTicketDoesNotPrint(t *testing.T) {
	ticket := Ticket{URL: "wss://host/?X-Amz-Signature=secret", Token: "secret"}
	if text := fmt.Sprintf("%v %+v %#v %s", ticket, ticket, ticket, ticket); strings.Contains(text, "secret") {
		t.Error(text)
	}
}
