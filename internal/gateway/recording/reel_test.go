package recording

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

func TestTheReelsHaveEveryEventOnceAndNoHugeScreen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newLocal(t)
		recording := r.begin(1, "ann", "")
		var written strings.Builder
		for second := range 80 {
			if second == 10 {
				must(t, recording.Resize(1<<30, 50))
			}
			line := fmt.Sprintf("%d%s\n", second, strings.Repeat(".", 64<<10))
			written.WriteString(line)
			must(t, write(recording, line))
			_, _ = recording.Input().Write([]byte("a password"))
			time.Sleep(time.Second)
		}
		must(t, recording.Close())
		reader, id := r.NewReader(t.Context()), ID(connection, 1)

		var played strings.Builder
		for number := range 3 {
			reel, err := reader.Reel(t.Context(), id, number, 0)
			must(t, err)
			hasLeadIn := reel.Output != "" && strings.HasSuffix(played.String(), reel.Output)
			if reel.IsLast != (number == 2) || number > 0 && (!hasLeadIn || reel.Columns != maxColumns || reel.Rows != 50) {
				t.Errorf("reel %d is %dx%d, after %d bytes", number, reel.Columns, reel.Rows, len(reel.Output))
			}
			for _, line := range reel.Events {
				if e, _ := parseEvent(line); e.code != codeResize {
					played.WriteString(e.data)
				} else if e.data != "1000x50" {
					t.Errorf("a resize to %s", e.data)
				}
			}
		}
		if played.String() != written.String() {
			t.Errorf("played %d bytes of %d", played.Len(), written.Len())
		}
		for second, want := range map[float64]int{0: 0, 30.5: 0, 32: 1, 79: 2, 1000: 2} {
			if reel, err := reader.Reel(t.Context(), id, -1, second); err != nil || reel.Number != want {
				t.Errorf("second %v: got reel %d and %v, want %d", second, reel.Number, err, want)
			}
		}
	})
}

func TestADamagedLineIsNoEventAndStartsNoReel(t *testing.T) {
	r, id := newLocal(t), ID(connection, 1)
	const damaged = `[NaN, "o", "cut` + "\n"
	event := func(second int) string { return fmt.Sprintf("[%d, \"o\", %q]\n", second, strings.Repeat(".", 64<<10)) }
	cast := strings.Repeat(damaged+event(1), ReelSize/(64<<10)) + damaged + event(2) + damaged
	must(t, Import(t.Context(), r.objects, id, strings.NewReader(cast)))
	// It has no seal, which the last reel's error says.
	reel, _ := r.NewReader(t.Context()).Reel(t.Context(), id, 1, 0)
	if reel.Start != 2 || len(reel.Events) != 1 || reel.Output == "" || strings.Trim(reel.Output, ".") != "" {
		t.Errorf("it starts at %v, with %d events, after %d bytes", reel.Start, len(reel.Events), len(reel.Output))
	}
}

// A slowStore takes a second to open anything.
type slowStore struct{ store.Store }

func (s slowStore) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	time.Sleep(time.Second)
	return s.Store.Open(ctx, key)
}

func TestALateReelDoesNotWaitForEachPartInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bucket := store.Folder(t.TempDir())
		r := newReplica(t, slowStore{bucket}, t.TempDir())
		recording := r.begin(1, "ann", "")
		for part := range 80 {
			must(t, write(recording, fmt.Sprint(part, " ")))
			recording.file.flush()
		}
		must(t, errors.Join(recording.Close(), r.Close(t.Context())))
		began := time.Now()
		reel, err := r.NewReader(t.Context()).Reel(t.Context(), ID(connection, 1), 0, 0)
		took := time.Since(began)
		if err != nil || len(reel.Events) != 80 || took < 16*time.Second || took > 30*time.Second {
			t.Errorf("%d events in %s of fake time: %v", len(reel.Events), took, err)
		}
	})
}
