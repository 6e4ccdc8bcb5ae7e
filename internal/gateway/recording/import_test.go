package recording

import (
	"io"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store/storetest"
)

// A growingFile comes to an end after each of its pieces.
type growingFile struct{ pieces []string }

func (f *growingFile) Read(p []byte) (int, error) {
	if len(f.pieces) == 0 {
		return 0, io.EOF
	}
	piece := f.pieces[0]
	f.pieces = f.pieces[1:]
	if piece == "" {
		return 0, io.EOF
	}
	return copy(p, piece), nil
}

func TestACastThatGrowsDuringItsImportIsWholeAfterTheNext(t *testing.T) {
	const (
		start = `{"version":2,"width":80,"height":24}` + "\n"
		rest  = `[0.5, "o", "hello"]` + "\n"
	)
	objects := storetest.NewRemote(t)
	id := ID(connection, 1)
	must(t, Import(t.Context(), objects, id, &growingFile{pieces: []string{start, "", rest}}))
	must(t, Import(t.Context(), objects, id, strings.NewReader(start+rest)))

	var cast strings.Builder
	warnings, err := newReplica(t, objects, t.TempDir()).export(id, &cast)
	if cast.String() != start+rest || len(warnings) != 1 || !strings.Contains(warnings[0], "unsigned") || err != nil {
		t.Errorf("got %q, %q, %v", cast.String(), warnings, err)
	}
}
