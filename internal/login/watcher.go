package login

import (
	"bytes"
	"encoding/binary"
)

// keyExchange follows the plain-text start of what an SSH client sends, to learn
// when it has accepted the host key. Until then a person may be reading a prompt;
// from then on, authentication follows at once.
type keyExchange struct {
	phase   phase
	pending []byte // the start of the version line, or of a packet
	skip    int    // what is left of the current packet
}

type phase int

const (
	inVersion phase = iota
	inPackets
	encrypted
	notSSH
)

const (
	maxVersionLine = 255
	packetHead     = 6 // length, padding length, message number
	maxPacket      = 256 << 10
	msgNewKeys     = 21
)

func (k *keyExchange) over() bool { return k.phase >= encrypted }

func (k *keyExchange) observe(p []byte) {
	for len(p) > 0 && !k.over() {
		if k.skip > 0 {
			n := min(k.skip, len(p))
			k.skip, p = k.skip-n, p[n:]
			continue
		}
		k.pending, p = append(k.pending, p[0]), p[1:]
		if k.phase == inVersion {
			k.observeVersion()
		} else if len(k.pending) == packetHead {
			k.observePacketHead()
		}
	}
}

func (k *keyExchange) observeVersion() {
	start := k.pending[:min(len(k.pending), 4)]
	switch {
	case !bytes.HasPrefix([]byte("SSH-"), start), len(k.pending) > maxVersionLine:
		k.phase = notSSH
	case k.pending[len(k.pending)-1] == '\n':
		k.phase, k.pending = inPackets, nil
	}
}

func (k *keyExchange) observePacketHead() {
	switch length := binary.BigEndian.Uint32(k.pending); {
	case length < 2 || length > maxPacket:
		k.phase = notSSH
	case k.pending[5] == msgNewKeys:
		k.phase = encrypted
	default:
		k.skip, k.pending = int(length)-2, nil
	}
}
