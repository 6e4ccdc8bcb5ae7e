package recording

import (
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

func TestCharactersStayWholeHoweverWritesSplitThem(t *testing.T) {
	const text = "a é € 😀 <z>"
	r := newLocal(t)
	for size := 1; size <= 4; size++ {
		recording := r.begin(size, "ann", "")
		stream := recording.Stream()
		// The output ends in the middle of a character, which must not vanish.
		for chunk := range slices.Chunk([]byte(text+"\xc3"), size) {
			_, err := stream.Write(chunk)
			must(t, err)
		}
		must(t, recording.Close())
		r.want(size, text+"\uFFFD", "")
	}
}

func TestBinaryOutputGrowsLittle(t *testing.T) {
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for compress, most := range map[bool]float64{false: 2, true: 0.9} {
		r := newLocal(t)
		r.limits.Compress = compress
		must(t, r.begin(1, "ann", string(noise)).Close())
		must(t, r.Close(t.Context()))
		ratio := float64(storedBytes(t, r.objects)) / float64(len(noise))
		t.Logf("with compress %v, it takes %.2f times its size", compress, ratio)
		if ratio == 0 || ratio > most {
			t.Errorf("that is not within %v", most)
		}
	}
}

func TestAFullRecordingSaysSoAndGrowsNoMore(t *testing.T) {
	for mayOutrun, want := range map[bool]error{true: nil, false: ErrFull} {
		r := newLocal(t)
		r.limits.MaxSize = 1 << 20
		recording, err := r.Create(t.Context(), Session{ID: ID(connection, 1), MayOutrun: mayOutrun})
		must(t, err)
		if err := write(recording, strings.Repeat("x", 2<<20)); !errors.Is(err, want) || !recording.Truncated() {
			t.Errorf("got %v, want %v", err, want)
		}
		if err := recording.Close(); !errors.Is(err, want) {
			t.Errorf("closing: got %v, want %v", err, want)
		}
		output, _ := r.replay(connection)
		if size := storedBytes(t, r.objects); size > 1<<20 || size < 900<<10 || !strings.HasSuffix(output, "x"+fullNote) {
			t.Errorf("%d bytes that end in %q", size, output[len(output)-80:])
		}
	}
}

func TestTheLastOfTheDiskIsKeptFromWhoeverRecordsTheMost(t *testing.T) {
	if _, known := freeSpace(t.TempDir()); !known {
		tools.Lack(t, "this system does not tell its free space")
	}
	synctest.Test(t, func(t *testing.T) {
		r := newLocal(t)
		r.limits.MaxSize = 1 << 20
		output := strings.Repeat("x", 700<<10)
		must(t, r.begin(1, "ann", output).Close())
		running := r.begin(2, "ann", output)

		r.limits.KeepFree = math.MaxInt64
		_, err := r.create(3, "ann")
		if !errors.Is(err, ErrDiskLow) || !errors.Is(write(running, "more"), ErrDiskLow) {
			t.Errorf("got %v", err)
		}
		_ = running.Close()
		must(t, r.begin(4, "bob", output).Close())
		must(t, r.Probe())
		time.Sleep(24 * time.Hour)
		must(t, r.begin(5, "ann", output).Close())
	})
}

func TestARecordingIsFoundByItsIDConnectionOrPlace(t *testing.T) {
	r := newLocal(t)
	plain := r.begin(1, "ann", "one")
	must(t, plain.Close())
	if output, _ := r.replay(connection); output != "one" {
		t.Errorf("by its connection: %q", output)
	}
	r.limits.Compress = true
	packed := r.begin(10, "ann", "ten")
	must(t, errors.Join(packed.Close(), r.Close(t.Context())))
	for name, want := range map[string]string{connection + "-1": "one", plain.Place: "one", packed.Place: "ten"} {
		if output, _ := r.replay(name); output != want {
			t.Errorf("%s: got %q", name, output)
		}
	}
	for name, want := range map[string]string{
		connection:        "2 recordings: " + connection + "-1, " + connection + "-10",
		connection + "-2": "there is no recording",
		connection[:8]:    "is neither",
		"../host_key":     "is neither",
		"":                "is neither",
	} {
		if _, err := r.export(name, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func TestACastThatIsCutAnywherePlays(t *testing.T) {
	r := newLocal(t)
	recording := r.begin(1, "ann", "first")
	must(t, errors.Join(write(recording, "é"), recording.Close()))
	for size := storedBytes(t, r.objects) - 1; size >= 0; size-- {
		must(t, os.Truncate(recording.Place, size))
		if output, _ := r.replay(connection); output != "first" && output != "" {
			t.Errorf("cut at %d: %q", size, output)
		}
	}
}

func TestRetentionDeletesOnlyOldRecordingsAndOnlyIfAsked(t *testing.T) {
	dir := t.TempDir()
	objects := store.Folder(dir)
	r := newReplica(t, objects, dir)
	running := r.begin(9, "ann", "idle for weeks")
	defer func() { must(t, running.Close()) }()
	old := time.Now().AddDate(0, 0, -31)
	must(t, os.Chtimes(running.Place, old, old))
	files := []struct {
		key   string
		days  int
		stays bool
	}{
		{"recordings/2020-01-01/" + connection + "-1.cast", 31, false},
		{"recordings/2020-01-02/" + connection + "-2.cast", 29, true},
		{"recordings/" + connection + "-3/000001.cast.gz", 40, false},
		{"recordings/" + connection + "-3/000002-last.cast.gz", 31, false},
		{"recordings/" + connection + "-4/000001.cast.gz", 40, true},
		{"recordings/" + connection + "-4/000002-last.cast.gz", 29, true},
		{"recordings/2020-01-02/notes.txt", 400, true},
		{"pins/old.json", 400, true},
	}
	for _, file := range files {
		must(t, objects.Put(t.Context(), file.key, strings.NewReader("")))
		written := time.Now().AddDate(0, 0, -file.days)
		must(t, os.Chtimes(filepath.Join(dir, file.key), written, written))
	}
	var announced []string
	announce := func(id string) error {
		announced = append(announced, id)
		return nil
	}
	if deleted, err := r.Expire(t.Context(), announce); deleted != 0 || err != nil {
		t.Errorf("with no keep_days: %d, %v", deleted, err)
	}
	r.limits.KeepDays = 30
	if deleted, err := r.Expire(t.Context(), announce); deleted != 2 || len(announced) != 2 || err != nil {
		t.Errorf("got %d, %v", deleted, err)
	}
	for _, file := range files {
		if _, err := os.Stat(filepath.Join(dir, file.key)); (err == nil) != file.stays {
			t.Errorf("%s: %v", file.key, err)
		}
	}
}
