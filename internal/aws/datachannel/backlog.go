package datachannel

import (
	"bytes"
	"encoding/binary"
)

// backlog is a queue of payloads. It packs them into blocks, so that the memory
// it needs does not grow with their number.
type backlog struct {
	spool  *spool
	head   []byte // the rest of the block that is being read
	blocks []block
	tail   []byte // the block that is being filled
}

type block struct {
	stored
	firstType payloadType
}

// A record in a block is the payload's type and length, 4 bytes each, and then the payload.
const recordHeader = 8

// push copies the payload. It keeps it even if it fails, but then there is no room for more.
func (b *backlog) push(t payloadType, payload []byte) error {
	b.tail = binary.BigEndian.AppendUint32(b.tail, uint32(t))
	b.tail = binary.BigEndian.AppendUint32(b.tail, uint32(len(payload)))
	b.tail = append(b.tail, payload...)
	if len(b.tail) < blockSize {
		return nil
	}
	receipt, err := b.spool.put(bytes.Clone(b.tail)) // the copy has no spare capacity to go uncounted
	if err != nil {
		return err
	}
	b.blocks = append(b.blocks, block{receipt, recordType(b.tail)})
	b.tail = b.tail[:0]
	return nil
}

// pop returns the oldest payload. There must be one.
func (b *backlog) pop() (segment, error) {
	switch {
	case len(b.head) > 0:
	case len(b.blocks) == 0:
		b.head = b.tail
		b.tail = nil
	default:
		var err error
		if b.head, err = b.spool.take(b.blocks[0].stored); err != nil {
			return segment{}, err
		}
		b.blocks[0] = block{}
		b.blocks = b.blocks[1:]
	}
	end := recordHeader + int(binary.BigEndian.Uint32(b.head[4:]))
	next := segment{recordType(b.head), b.head[recordHeader:end:end]}
	b.head = b.head[end:]
	if len(b.head) == 0 {
		b.head = nil
	}
	return next, nil
}

// nextType is the type of what pop would return.
func (b *backlog) nextType() payloadType {
	switch {
	case len(b.head) > 0:
		return recordType(b.head)
	case len(b.blocks) > 0:
		return b.blocks[0].firstType
	}
	return recordType(b.tail)
}

func recordType(record []byte) payloadType { return payloadType(binary.BigEndian.Uint32(record)) }
