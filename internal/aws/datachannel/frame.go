package datachannel

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
)

// A frame is one binary websocket message. Numbers are big-endian.
const (
	offsetHeaderLength  = 0   // uint32: the offset of the payload length
	offsetKind          = 4   // 32 bytes of ASCII, padded with spaces
	offsetSchema        = 36  // uint32: 1
	offsetCreated       = 40  // uint64: Unix milliseconds
	offsetSeq           = 48  // int64
	offsetFlags         = 56  // uint64
	offsetID            = 64  // a UUID with its halves swapped
	offsetDigest        = 80  // SHA-256 of the payload
	offsetPayloadType   = 112 // uint32
	offsetPayloadLength = 116 // uint32
	offsetPayload       = 120

	schemaVersion = 1
	ackFlags      = 3
)

type frameKind string

const (
	kindInput  frameKind = "input_stream_data"
	kindOutput frameKind = "output_stream_data"
	kindAck    frameKind = "acknowledge"
	kindClosed frameKind = "channel_closed"
	kindPause  frameKind = "pause_publication"
	kindStart  frameKind = "start_publication"
)

type payloadType uint32

const (
	payloadData              payloadType = 1
	payloadSize              payloadType = 3
	payloadHandshakeRequest  payloadType = 5
	payloadHandshakeResponse payloadType = 6
	payloadHandshakeComplete payloadType = 7
	payloadChallenge         payloadType = 8
	payloadChallengeResponse payloadType = 9
	payloadFlag              payloadType = 10
	payloadStderr            payloadType = 11
	payloadExitCode          payloadType = 12
)

// The values of a payloadFlag.
const (
	flagDisconnect  = 1
	flagTerminate   = 2
	flagPortRefused = 3
)

type frame struct {
	kind        frameKind
	created     time.Time
	seq         int64
	flags       uint64
	id          uuid.UUID
	payloadType payloadType
	payload     []byte
}

var errBadDigest = errors.New("payload does not match its digest")

// appendTo appends the frame's encoding to b.
func (f *frame) appendTo(b []byte) []byte {
	const padding = "                                "
	digest := sha256.Sum256(f.payload)
	b = binary.BigEndian.AppendUint32(b, offsetPayloadLength)
	b = append(append(b, f.kind...), padding[len(f.kind):]...)
	b = binary.BigEndian.AppendUint32(b, schemaVersion)
	b = binary.BigEndian.AppendUint64(b, uint64(f.created.UnixMilli()))
	b = binary.BigEndian.AppendUint64(b, uint64(f.seq))
	b = binary.BigEndian.AppendUint64(b, f.flags)
	b = append(append(b, f.id[8:]...), f.id[:8]...)
	b = append(b, digest[:]...)
	b = binary.BigEndian.AppendUint32(b, uint32(f.payloadType))
	b = binary.BigEndian.AppendUint32(b, uint32(len(f.payload)))
	return append(b, f.payload...)
}

// parseFrame decodes a message. The frame's payload aliases it.
func parseFrame(message []byte) (frame, error) {
	if len(message) < offsetSchema {
		return frame{}, fmt.Errorf("frame of %d bytes is too short for a type", len(message))
	}
	f := frame{kind: frameKind(bytes.Trim(message[offsetKind:offsetSchema], " \x00"))}
	headerLength := int64(binary.BigEndian.Uint32(message[offsetHeaderLength:]))

	// The service's own frames have unreliable headers: only their type counts.
	switch f.kind {
	case kindPause, kindStart:
		return f, nil
	case kindClosed:
		if headerLength != offsetPayloadType {
			headerLength = offsetPayloadLength
		}
		f.payload = message[min(int(headerLength)+4, len(message)):]
		return f, nil
	}

	if headerLength < offsetPayloadLength || headerLength+4 > int64(len(message)) {
		return frame{}, fmt.Errorf("header length %d does not fit a frame of %d bytes", headerLength, len(message))
	}
	f.created = time.UnixMilli(int64(binary.BigEndian.Uint64(message[offsetCreated:])))
	f.seq = int64(binary.BigEndian.Uint64(message[offsetSeq:]))
	f.flags = binary.BigEndian.Uint64(message[offsetFlags:])
	copy(f.id[8:], message[offsetID:])
	copy(f.id[:8], message[offsetID+8:])
	f.payloadType = payloadType(binary.BigEndian.Uint32(message[offsetPayloadType:]))
	// AWS's code never reads the payload length, so it may be wrong.
	f.payload = message[headerLength+4:]

	if f.kind == kindOutput || f.kind == kindInput {
		if digest := sha256.Sum256(f.payload); !bytes.Equal(digest[:], message[offsetDigest:offsetPayloadType]) {
			return frame{}, errBadDigest
		}
	}
	return f, nil
}
