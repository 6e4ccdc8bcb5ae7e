package channel

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
)

// Offsets of a frame's fields. Numbers are big-endian.
const (
	atHeaderLength  = 0
	atMessageType   = 4
	atSchema        = 36
	atCreated       = 40
	atSequence      = 48
	atFlags         = 56
	atID            = 64
	atDigest        = 80
	atPayloadType   = 112
	atPayloadLength = 116
	atPayload       = 120
)

const (
	typeInput       = "input_stream_data"
	typeOutput      = "output_stream_data"
	typeAcknowledge = "acknowledge"
	typeClosed      = "channel_closed"
	typePause       = "pause_publication"
	typeStart       = "start_publication"
)

const (
	payloadData              = 1
	payloadSize              = 3
	payloadHandshakeRequest  = 5
	payloadHandshakeResponse = 6
	payloadHandshakeComplete = 7
	payloadChallenge         = 8
	payloadChallengeResponse = 9
	payloadFlag              = 10
	payloadStderr            = 11
	payloadExitCode          = 12
)

// Values of the flags field; other data frames have 0.
const (
	flagsFirst   = 1
	flagsControl = 3
)

var be = binary.BigEndian

type frame struct {
	messageType string
	created     uint64 // Unix milliseconds.
	sequence    int64
	flags       uint64
	id          uuid.UUID
	payloadType uint32
	payload     []byte
}

func newFrame(messageType string, flags uint64, payload []byte) frame {
	return frame{
		messageType: messageType,
		created:     uint64(time.Now().UnixMilli()),
		flags:       flags,
		id:          uuid.New(),
		payload:     payload,
	}
}

func (f frame) encode() []byte {
	b := make([]byte, atPayload+len(f.payload))
	be.PutUint32(b[atHeaderLength:], atPayloadLength)
	copy(b[atMessageType:atSchema], "                                ")
	copy(b[atMessageType:atSchema], f.messageType)
	be.PutUint32(b[atSchema:], 1)
	be.PutUint64(b[atCreated:], f.created)
	be.PutUint64(b[atSequence:], uint64(f.sequence))
	be.PutUint64(b[atFlags:], f.flags)
	copy(b[atID:], f.id[8:])
	copy(b[atID+8:], f.id[:8])
	digest := sha256.Sum256(f.payload)
	copy(b[atDigest:], digest[:])
	be.PutUint32(b[atPayloadType:], f.payloadType)
	be.PutUint32(b[atPayloadLength:], uint32(len(f.payload)))
	copy(b[atPayload:], f.payload)
	return b
}

// decode accepts only the exact layout. The real agent checks almost nothing
// and corrupts the stream instead, which a test would find hard to trace.
func decode(b []byte) (frame, error) {
	if len(b) < atPayload {
		return frame{}, fmt.Errorf("frame of %d bytes is shorter than a header", len(b))
	}
	f := frame{
		messageType: string(bytes.TrimRight(b[atMessageType:atSchema], " ")),
		created:     be.Uint64(b[atCreated:]),
		sequence:    int64(be.Uint64(b[atSequence:])),
		flags:       be.Uint64(b[atFlags:]),
		payloadType: be.Uint32(b[atPayloadType:]),
		payload:     b[atPayload:],
	}
	copy(f.id[8:], b[atID:atID+8])
	copy(f.id[:8], b[atID+8:atDigest])
	digest := sha256.Sum256(f.payload)
	switch {
	case be.Uint32(b[atHeaderLength:]) != atPayloadLength:
		return frame{}, fmt.Errorf("header length is %d", be.Uint32(b[atHeaderLength:]))
	case be.Uint32(b[atSchema:]) != 1:
		return frame{}, fmt.Errorf("schema version is %d", be.Uint32(b[atSchema:]))
	case f.created == 0:
		return frame{}, errors.New("creation time is 0")
	case int(be.Uint32(b[atPayloadLength:])) != len(f.payload):
		return frame{}, fmt.Errorf("payload length is %d for %d bytes", be.Uint32(b[atPayloadLength:]), len(f.payload))
	case !bytes.Equal(digest[:], b[atDigest:atPayloadType]):
		return frame{}, errors.New("digest does not match the payload")
	}
	return f, nil
}

type acknowledgement struct {
	Type       string `json:"AcknowledgedMessageType"`
	ID         string `json:"AcknowledgedMessageId"`
	Sequence   int64  `json:"AcknowledgedMessageSequenceNumber"`
	Sequential bool   `json:"IsSequentialMessage"`
}

func acknowledgementOf(f frame) []byte {
	ack := acknowledgement{f.messageType, f.id.String(), f.sequence, true}
	return newFrame(typeAcknowledge, flagsControl, mustJSON(ack)).encode()
}

// serviceFrame encodes one of the service's own frames, which pad with NULs.
func serviceFrame(f frame) []byte {
	b := f.encode()
	clear(b[atMessageType+len(f.messageType) : atSchema])
	return b
}

// closedFrame has no payload type field, so its header is 112 bytes long.
func closedFrame(sessionID, reason string) []byte {
	f := newFrame(typeClosed, flagsControl, nil)
	f.payload = mustJSON(struct {
		MessageID     string `json:"MessageId"`
		CreatedDate   string
		DestinationID string `json:"DestinationId"`
		SessionID     string `json:"SessionId"`
		MessageType   string
		SchemaVersion int
		Output        string
	}{f.id.String(), time.Now().UTC().Format(time.RFC3339), uuid.NewString(), sessionID, typeClosed, 1, reason})
	b := serviceFrame(f)
	be.PutUint32(b[atHeaderLength:], atPayloadType)
	return append(b[:atPayloadType], b[atPayloadLength:]...)
}

// publicationFrame is a pause or a start at its sloppiest: nothing but the
// type and the id can be relied on.
func publicationFrame(messageType string) []byte {
	b := serviceFrame(frame{messageType: messageType, flags: flagsControl, id: uuid.New()})
	clear(b[atHeaderLength:atMessageType])
	clear(b[atDigest:atPayloadType])
	return b
}

// mustJSON is for this package's own types, all of which can be marshalled.
func mustJSON(v any) []byte {
	b, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return b
}
