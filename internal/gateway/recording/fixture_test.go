package recording

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed/signedtest"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

const connection = "abcdefghijklmnop"

// A replica is an archive whose settings a test may change before it uses it.
type replica struct {
	*Archive
	t      *testing.T
	limits config.Recordings
}

func newReplica(t *testing.T, objects store.Store, dir string) *replica {
	r := &replica{t: t, limits: config.Recordings{MaxSize: 64 << 20, Spool: 64 << 20, SpoolPerUser: 32 << 20}}
	r.Archive = NewArchive(signedtest.NewStore(objects, dir), func() config.Recordings { return r.limits })
	return r
}

func newLocal(t *testing.T) *replica {
	dir := t.TempDir()
	return newReplica(t, store.Folder(dir), dir)
}

// upload runs the uploader until the end of the test.
func (r *replica) upload() *replica {
	ctx, cancel := context.WithCancel(context.Background())
	var uploading sync.WaitGroup
	uploading.Go(func() { r.Upload(ctx, func(error) {}) })
	r.t.Cleanup(func() {
		cancel()
		uploading.Wait()
	})
	return r
}

func (r *replica) create(channel int, user string) (*Recording, error) {
	return r.Create(r.t.Context(), Session{ID: ID(connection, channel), User: user})
}

// begin starts a recording that has some output.
func (r *replica) begin(channel int, user, output string) *Recording {
	r.t.Helper()
	recording, err := r.create(channel, user)
	must(r.t, err)
	must(r.t, write(recording, output))
	return recording
}

func write(recording *Recording, output string) error {
	// Hiding the reader's WriteTo gives writes of the size that a relay makes.
	_, err := io.Copy(recording.Stream(), struct{ io.Reader }{strings.NewReader(output)})
	return err
}

func (r *replica) export(name string, to io.Writer) (warnings []string, _ error) {
	ctx := r.t.Context()
	reader, lines := r.NewReader(ctx), Playable(to)
	id, err := reader.Resolve(ctx, name)
	if err != nil {
		return nil, err
	}
	reading, err := reader.Read(ctx, id, lines)
	torn, endErr := lines.End()
	return append(reading.Warnings, torn...), errors.Join(err, endErr)
}

// replay returns a recording's output, and its warnings and any fault as one text.
func (r *replica) replay(name string) (output, warnings string) {
	r.t.Helper()
	var cast, shown strings.Builder
	said, err := r.export(name, &cast)
	if signed.IsFault(err) {
		said, err = append(said, err.Error()), nil
	}
	must(r.t, err)
	first, events, _ := strings.Cut(cast.String(), "\n")
	var header Header
	must(r.t, json.Unmarshal([]byte(first), &header))
	for line := range strings.Lines(events) {
		var seconds float64
		var code, data string
		must(r.t, json.Unmarshal([]byte(line), &[]any{&seconds, &code, &data}))
		shown.WriteString(data)
	}
	return shown.String(), strings.Join(said, "\n")
}

// want checks a recording's output, and that it has a warning with some words, or else none.
func (r *replica) want(channel int, output, warning string) {
	r.t.Helper()
	got, warnings := r.replay(ID(connection, channel))
	if got != output || !strings.Contains(warnings, warning) || warning == "" && warnings != "" {
		r.t.Errorf("got %d bytes, %.60q, with the warnings %q", len(got), got, warnings)
	}
}

func storedBytes(t *testing.T, objects store.Store) (size int64) {
	entries, err := objects.List(t.Context(), Prefix)
	must(t, err)
	for _, entry := range entries {
		size += entry.Size
	}
	return size
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
