// Package bond carries one stream over several lanes, each of which may stall, garble its data or
// end. Both ends share all but the opening of lanes. It knows nothing of AWS.
//
// The daemon opens each lane with a greeting, and the client answers with a hello frame:
//
//	greeting  "ssm-bond" | oldest version 1 | newest version 1 | full 1 | port 2 | secret 16 | CRC 4
//	frame     kind 1 | length of body 2 | body | CRC 4
//
// Numbers are big-endian, and the CRC is Castagnoli's. A frame's CRC starts from the number of
// frames before it on its lane, so a whole frame that is lost or doubled fails it too. The greeting
// and the first byte of a hello are the same in every version.
//
// Version 2 adds the closed frame, which closewatcher.go explains. A client speaks the newest version that
// the daemon offers. With a daemon of version 1, the client ends the bond itself when AWS closes a session that had
// not stalled. A client of version 1 replaces such a session, and the daemon ends the bond only if it was the last.
package bond

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"
)

const (
	magic = "ssm-bond"

	oldestVersion = 1
	// closedVersion is the first that has the closed frame.
	closedVersion = 2
	newestVersion = 2

	greetingLength = len(magic) + 5 + len(secret{}) + crc32.Size
	headerLength   = 3
	// maxChunk lets a data frame fit the largest frame of a session.
	maxChunk = 16384 - 64
	maxBody  = 9 + maxChunk
)

type kind byte

// Data, end and ping frames are counted, and the count is acknowledged on their own lane.
const (
	kindHello  kind = 1 + iota // version 1 | joins 1 | secret 16 | resume timeout in seconds 4
	kindData                   // offset 8 | sender has a backlog 1 | bytes
	kindEnd                    // offset 8. The end of input takes up one offset.
	kindPing                   // nothing
	kindAck                    // counted frames 8 | offset up to which all has come 8 | offset allowed 8
	kindReset                  // text. The bond is over.
	kindClosed                 // the secret in a lane's greeting 16. The service has closed that lane's session.
)

type secret [16]byte

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	// ErrNoDaemon means that whatever answered is not an ssm-bondd that this client can use.
	ErrNoDaemon = errors.New("no usable ssm-bondd answered")
	errGarbled  = errors.New("a lane's data is garbled")
)

type greeting struct {
	oldest, newest byte
	full           bool
	port           uint16 // that the daemon leads to
	secret         secret // for a bond that this lane starts, and the name of the lane
}

func (g greeting) encode() []byte {
	out := append([]byte(magic), g.oldest, g.newest, flag(g.full))
	out = be.AppendUint16(out, g.port)
	out = append(out, g.secret[:]...)
	return be.AppendUint32(out, crc32.Checksum(out, castagnoli))
}

// readGreeting judges the first byte alone, since another server may send little and then wait.
func readGreeting(from io.Reader) (greeting, error) {
	raw := make([]byte, greetingLength)
	if _, err := io.ReadFull(from, raw[:1]); err != nil {
		return greeting{}, err
	}
	if raw[0] != magic[0] {
		return greeting{}, ErrNoDaemon
	}
	if _, err := io.ReadFull(from, raw[1:]); err != nil {
		return greeting{}, err
	}
	content := raw[:greetingLength-crc32.Size]
	if string(raw[:len(magic)]) != magic || crc32.Checksum(content, castagnoli) != be.Uint32(raw[len(content):]) {
		return greeting{}, ErrNoDaemon
	}
	fields := content[len(magic):]
	return greeting{
		oldest: fields[0],
		newest: fields[1],
		full:   fields[2] != 0,
		port:   be.Uint16(fields[3:]),
		secret: secret(fields[5:]),
	}, nil
}

// A frame uses only the fields of its kind.
type frame struct {
	kind kind

	version       byte
	joins         bool
	secret        secret
	resumeTimeout time.Duration

	offset  uint64
	backlog bool
	data    []byte // or a reset's text

	counted, limit uint64
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// An encoder writes the frames of one direction of one lane.
type encoder struct{ count uint32 }

func (e *encoder) append(out []byte, f frame) []byte {
	start := len(out)
	out = append(out, byte(f.kind), 0, 0)
	switch f.kind {
	case kindHello:
		out = append(out, f.version, flag(f.joins))
		out = append(out, f.secret[:]...)
		out = be.AppendUint32(out, uint32(min(f.resumeTimeout, maxStatedTimeout)/time.Second))
	case kindData:
		out = be.AppendUint64(out, f.offset)
		out = append(out, flag(f.backlog))
		out = append(out, f.data...)
	case kindEnd:
		out = be.AppendUint64(out, f.offset)
	case kindAck:
		out = be.AppendUint64(out, f.counted)
		out = be.AppendUint64(out, f.offset)
		out = be.AppendUint64(out, f.limit)
	case kindReset:
		out = append(out, f.data[:min(len(f.data), maxChunk)]...)
	case kindClosed:
		out = append(out, f.secret[:]...)
	case kindPing:
	}
	be.PutUint16(out[start+1:], uint16(len(out)-start-headerLength))
	out = be.AppendUint32(out, crc32.Update(e.count, castagnoli, out[start:]))
	e.count++
	return out
}

// A decoder reads the frames of one direction of one lane.
type decoder struct {
	from  io.Reader
	count uint32
}

// next returns a frame that owns its data.
func (d *decoder) next() (frame, error) {
	var header [headerLength]byte
	if _, err := io.ReadFull(d.from, header[:]); err != nil {
		return frame{}, err
	}
	length := int(be.Uint16(header[1:]))
	if !fits(kind(header[0]), length) {
		return frame{}, errGarbled
	}
	rest := make([]byte, length+crc32.Size)
	if _, err := io.ReadFull(d.from, rest); err != nil {
		return frame{}, err
	}
	body := rest[:length]
	sum := crc32.Update(crc32.Update(d.count, castagnoli, header[:]), castagnoli, body)
	if sum != be.Uint32(rest[length:]) {
		return frame{}, fmt.Errorf("%w: a checksum is wrong", errGarbled)
	}
	d.count++
	return parse(kind(header[0]), body), nil
}

func fits(k kind, length int) bool {
	switch k {
	case kindHello:
		return length >= 22 && length <= 256 // Later versions may add to it.
	case kindData:
		return length > 9 && length <= maxBody
	case kindEnd:
		return length == 8
	case kindPing:
		return length == 0
	case kindAck:
		return length == 24
	case kindReset:
		return length <= maxChunk
	case kindClosed:
		return length == len(secret{})
	}
	return false
}

func parse(k kind, body []byte) frame {
	f := frame{kind: k}
	switch k {
	case kindHello:
		f.version = body[0]
		f.joins = body[1] != 0
		f.secret = secret(body[2:18])
		f.resumeTimeout = time.Duration(be.Uint32(body[18:])) * time.Second
	case kindData:
		f.offset = be.Uint64(body)
		f.backlog = body[8] != 0
		f.data = body[9:]
	case kindEnd:
		f.offset = be.Uint64(body)
	case kindAck:
		f.counted = be.Uint64(body)
		f.offset = be.Uint64(body[8:])
		f.limit = be.Uint64(body[16:])
	case kindReset:
		f.data = body
	case kindClosed:
		f.secret = secret(body)
	case kindPing:
	}
	return f
}
