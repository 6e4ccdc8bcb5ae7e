package datachannel

import (
	"context"
	"encoding/json"
	"io"
	"testing"
)

// FuzzHandshake gives a stream the frames that order names, and then its end. The
// handshake must finish, admit only what its Config allows, answer each request action
// by action, and leave the data that follows it to Read.
func FuzzHandshake(f *testing.F) {
	const (
		port = `{"AgentVersion":"3.3.1.0","RequestedClientActions":[{"ActionType":"SessionType","ActionParameters":` +
			`{"SessionType":"Port","Properties":{"type":"LocalPortForwarding","portNumber":"22"}}}]}`
		shell = `{"RequestedClientActions":[{"ActionType":"KMSEncryption","ActionParameters":{"KMSKeyId":"k"}},` +
			`{"ActionType":"SessionType","ActionParameters":{"SessionType":"Standard_Stream"}},{"ActionType":"New"}]}`
	)
	f.Add([]byte{0, 2, 3}, []byte(port), []byte(`{"CustomerMessage":"hello"}`), false)
	f.Add([]byte{0, 2, 3}, []byte(shell), []byte(`{}`), false)
	f.Add([]byte{0, 1, 2}, []byte(shell), []byte(`{"Challenge":"AAAA"}`), true)
	f.Add([]byte{3, 3}, []byte(nil), []byte("$ "), true)
	f.Add([]byte{0, 3, 2, 3}, []byte(port), []byte("data"), false)
	types := []payloadType{payloadHandshakeRequest, payloadChallenge, payloadHandshakeComplete, payloadData, payloadFlag}

	f.Fuzz(func(t *testing.T, order, request, other []byte, allowShell bool) {
		var config Config
		if allowShell {
			config.Shell = &Shell{DataKey: func(context.Context, string, string) ([]byte, []byte, error) {
				return make([]byte, dataKeySize), []byte("blob"), nil
			}}
		}
		c := newConn(config.withDefaults())
		defer c.in.close()
		var data []byte
		for seq, index := range order[:min(len(order), 16)] {
			next := frame{seq: int64(seq), payloadType: types[int(index)%len(types)], payload: other}
			switch next.payloadType {
			case payloadHandshakeRequest:
				next.payload = request
			case payloadData:
				data = append(data, other...)
			}
			if err := c.in.add(&next); err != nil {
				t.Fatal(err)
			}
		}
		c.fail(io.EOF)

		err := c.handshake(t.Context())
		checkResponses(t, c, request, err == nil)
		if err != nil {
			return
		}
		if sessionType := c.Handshake().SessionType; !allowShell && sessionType != "Port" && sessionType != "" {
			t.Fatalf("admitted a session of type %q", sessionType)
		}
		if got, err := io.ReadAll(c); err == nil && c.agentCipher == nil && string(got) != string(data) {
			t.Fatalf("read %q and a clean end, but the agent sent %q", got, data)
		}
	})
}

func checkResponses(t *testing.T, c *Conn, request []byte, admitted bool) {
	for _, queued := range c.out.queue {
		if queued.payloadType != payloadHandshakeResponse {
			continue
		}
		var asked handshakeRequest
		var answered handshakeResponse
		if json.Unmarshal(request, &asked) != nil || json.Unmarshal(queued.bytes, &answered) != nil ||
			len(answered.ProcessedClientActions) != len(asked.RequestedClientActions) {
			t.Fatalf("answered %q with %q", request, queued.bytes)
		}
		for i, action := range answered.ProcessedClientActions {
			if action.ActionType != asked.RequestedClientActions[i].ActionType {
				t.Fatalf("answered %q with %q", request, queued.bytes)
			}
			if admitted && action.ActionStatus == actionFailed {
				t.Fatalf("went on after answering %q", queued.bytes)
			}
		}
	}
}
