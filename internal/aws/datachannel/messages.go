package datachannel

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"time"

	"github.com/google/uuid"
)

// openMessage is the one text message, which starts every websocket.
type openMessage struct {
	MessageSchemaVersion string
	RequestID            string `json:"RequestId"`
	TokenValue           string
	ClientID             string `json:"ClientId"`
	ClientVersion        string
}

// receipt names a frame that is to be acknowledged.
type receipt struct {
	seq int64
	id  uuid.UUID
}

func (r receipt) frame(now time.Time) frame {
	return frame{
		kind: kindAck, created: now, flags: ackFlags, id: uuid.New(),
		payload: fmt.Appendf(nil,
			`{"AcknowledgedMessageType":"%s","AcknowledgedMessageId":"%s",`+
				`"AcknowledgedMessageSequenceNumber":%d,"IsSequentialMessage":true}`,
			kindOutput, r.id, r.seq),
	}
}

// parseAck returns the sequence number that an acknowledgement names.
func parseAck(payload []byte) (seq int64, ok bool) {
	var ack struct{ AcknowledgedMessageSequenceNumber *int64 }
	if json.Unmarshal(payload, &ack) != nil || ack.AcknowledgedMessageSequenceNumber == nil {
		return 0, false
	}
	return *ack.AcknowledgedMessageSequenceNumber, true
}

// closeReason returns what a channel_closed frame has to say to people.
func closeReason(payload []byte) string {
	var closed struct{ Output string }
	// A decoder, unlike Unmarshal, allows padding after the object.
	if json.NewDecoder(bytes.NewReader(payload)).Decode(&closed) != nil {
		return ""
	}
	return closed.Output
}

func flagPayload(flag uint32) []byte {
	return binary.BigEndian.AppendUint32(nil, flag)
}

// inertPayload is a payloadSize of at least n bytes. In a port session the agent
// acknowledges it and does nothing else.
func inertPayload(n int) []byte {
	const size = `{"cols":80,"rows":24}`
	return append([]byte(size), bytes.Repeat([]byte{' '}, max(0, n-len(size)))...)
}
