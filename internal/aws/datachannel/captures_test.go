package datachannel

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/hex"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// capturedMessage is a line of a recording of AWS's plugin talking to AWS's agent.
type capturedMessage struct {
	From    string
	WS      string
	Hex     string
	Decoded struct {
		CreatedDate    int64  `json:"created_date"`
		Flags          uint64 `json:"flags"`
		MessageID      string `json:"message_id"`
		MessageType    string `json:"message_type"`
		PayloadLength  int    `json:"payload_length"`
		PayloadType    uint32 `json:"payload_type"`
		SequenceNumber int64  `json:"sequence_number"`
	}
	Meta struct {
		KMS struct {
			Key string `json:"plaintext_data_key_hex"`
		}
	}
	bytes []byte
}

func readCaptures(t *testing.T, pattern string) []capturedMessage {
	t.Helper()
	dir := os.Getenv("SSM_PROXY_TEST_CAPTURES")
	if dir == "" {
		t.Skip("SSM_PROXY_TEST_CAPTURES does not name the recordings, which are not in the repository")
	}
	paths, _ := filepath.Glob(filepath.Join(dir, pattern))
	if len(paths) == 0 {
		t.Fatalf("no %s in %s", pattern, dir)
	}
	var messages []capturedMessage
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(content) {
			var m capturedMessage
			if err := json.Unmarshal(line, &m); err != nil {
				t.Fatal(err)
			}
			if m.bytes, err = hex.DecodeString(m.Hex); err != nil {
				t.Fatal(err)
			}
			messages = append(messages, m)
		}
	}
	return messages
}

func TestCapturedFramesDecodeAndTheClientsEncodeAlike(t *testing.T) {
	decoded := 0
	encoded := 0
	for _, m := range readCaptures(t, "*.jsonl") {
		if m.WS != "binary" {
			continue
		}
		f, err := parseFrame(m.bytes)
		want := m.Decoded
		if err != nil || string(f.kind) != want.MessageType || len(f.payload) != want.PayloadLength {
			t.Fatalf("got %+v, %v; want %+v", f, err, want)
		}
		if m.From != "relay" && (f.seq != want.SequenceNumber || f.flags != want.Flags || f.id.String() != want.MessageID ||
			uint32(f.payloadType) != want.PayloadType || f.created.UnixMilli() != want.CreatedDate) {
			t.Fatalf("got %+v, want %+v", f, want)
		}
		decoded++
		if _, ok := parseAck(f.payload); ok != (f.kind == kindAck) {
			t.Errorf("parseAck says %v of %s", ok, f.payload)
		}
		if m.From == "client" {
			if f.kind == kindAck {
				f = rebuildAck(t, f)
			}
			if !bytes.Equal(f.appendTo(nil), m.bytes) {
				t.Errorf("we would send\n%x\nnot\n%x", f.appendTo(nil), m.bytes)
			}
			encoded++
		}
	}
	t.Logf("decoded %d frames, encoded %d", decoded, encoded)
	if encoded == 0 {
		t.Error("the recordings hold no frame from a client")
	}
}

// rebuildAck makes our own acknowledgement of the frame that captured acknowledges.
func rebuildAck(t *testing.T, captured frame) frame {
	var named struct {
		ID  string `json:"AcknowledgedMessageId"`
		Seq int64  `json:"AcknowledgedMessageSequenceNumber"`
	}
	if err := json.Unmarshal(captured.payload, &named); err != nil {
		t.Fatal(err)
	}
	r := receipt{seq: named.Seq}
	if err := r.id.UnmarshalText([]byte(named.ID)); err != nil {
		t.Fatal(err)
	}
	ours := r.frame(captured.created)
	ours.id = captured.id
	return ours
}

func TestCapturedHandshakeGetsTheOfficialAnswer(t *testing.T) {
	c := newConn(Config{}.withDefaults())
	defer c.stop()
	var official []byte
	for _, m := range readCaptures(t, "basic-server-close.jsonl") {
		switch f, _ := parseFrame(m.bytes); f.payloadType {
		case payloadHandshakeRequest:
			c.mu.Lock()
			err := c.answerHandshakeLocked(t.Context(), f.payload)
			c.mu.Unlock()
			if err != nil {
				t.Fatal(err)
			}
		case payloadHandshakeResponse:
			official = bytes.Replace(f.payload, []byte("1.2.650.0"), []byte(protocolLevel), 1)
		}
	}
	if ours := c.out.queue[0].bytes; !bytes.Equal(ours, official) {
		t.Errorf("we answer\n%s\nnot\n%s", ours, official)
	}
}

func TestCapturedEncryption(t *testing.T) {
	messages := readCaptures(t, "kms.jsonl")
	key, _ := hex.DecodeString(messages[0].Meta.KMS.Key)
	c := newConn(Config{Shell: &Shell{DataKey: func(_ context.Context, keyID, challenge string) ([]byte, []byte, error) {
		if keyID != "alias/rig" || challenge == "" {
			t.Errorf("asked for %q with %q", keyID, challenge)
		}
		return key, []byte("blob"), nil
	}}}.withDefaults())
	defer c.stop()
	var official []frame
	for _, m := range messages {
		if f, _ := parseFrame(m.bytes); f.kind == kindOutput {
			_ = c.in.add(&f)
		} else if f.kind == kindInput {
			official = append(official, f)
		}
	}
	c.fail(io.EOF)
	if err := c.handshake(t.Context()); err != nil {
		t.Fatal(err)
	}
	got, err := io.ReadAll(c)
	if err != nil || !bytes.HasPrefix(got, []byte("RIG-BANNER 1.0\r\nhello\n")) || !bytes.HasSuffix(got, []byte("bye\n")) {
		t.Errorf("decrypted %.40q, %v", got, err)
	}
	response := c.out.queue[0].bytes
	if !bytes.Contains(response, []byte(`{"KMSCipherTextKey":"YmxvYg==","ChallengeAcknowledgement":true}`)) {
		t.Errorf("responded %s", response)
	}

	// Nonces differ, so what we send is compared with the official client's once opened.
	open := func(f *frame) string {
		sealed := challenge{f.payload}
		if f.payloadType == payloadChallengeResponse {
			sealed = challenge{}
			_ = json.Unmarshal(f.payload, &sealed)
		}
		block, _ := aes.NewCipher(key[32:])
		gcm, _ := cipher.NewGCM(block)
		plain, err := gcm.Open(nil, sealed.Challenge[:12], sealed.Challenge[12:], nil)
		if err != nil {
			t.Fatal(err)
		}
		return string(plain)
	}
	c.out.write([]byte("hello\n"))
	for i := range 3 {
		ours, _ := c.out.next(time.Now().Add(time.Minute + time.Duration(i)*officialInterval))
		if i > 0 && (ours.payloadType != official[i].payloadType || open(ours) != open(&official[i])) {
			t.Errorf("frame %d holds %q, not %q", i, open(ours), open(&official[i]))
		}
	}
}
