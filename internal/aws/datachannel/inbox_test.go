package datachannel

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func numbered(seq int64) *frame {
	return &frame{seq: seq, payloadType: payloadType(1 + seq%3), payload: bytes.Repeat([]byte{byte(seq)}, 1024)}
}

func takeNumbered(t *testing.T, in *inbox) {
	t.Helper()
	want := numbered(in.taken)
	announced := in.nextType()
	next, err := in.take()
	if err != nil || !bytes.Equal(next.bytes, want.payload) || next.payloadType != want.payloadType ||
		announced != want.payloadType {
		t.Fatalf("frame %d is wrong: %v", want.seq, err)
	}
}

// fill adds frames until the inbox fails.
func fill(t *testing.T, in *inbox) error {
	t.Helper()
	for range 10_000 {
		if err := in.add(numbered(in.complete)); err != nil {
			return err
		}
	}
	t.Fatal("the inbox has no limit")
	return nil
}

func TestInboxKeepsWhatPilesUpBehindAGapInAnUnlinkedFile(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	s := &spool{memory: &budget{limit: maxProcessMemory}, disk: &budget{limit: maxProcessSpool}, limit: maxStreamSpool}
	in := newInbox(s)
	const frames = 3 * maxStreamMemory / 1024
	for seq := int64(frames - 1); seq >= 0; seq-- {
		if err := in.add(numbered(seq)); err != nil {
			t.Fatal(err)
		}
	}
	if names, _ := os.ReadDir(temp); s.inMemory > maxStreamMemory || len(names) > 0 {
		t.Errorf("%d bytes in memory, files %v", s.inMemory, names)
	}
	for range frames {
		takeNumbered(t, &in)
	}
	if len(s.files) != 0 || s.memory.used.Load() != 0 || s.disk.used.Load() != 0 {
		t.Errorf("an empty inbox still holds something: %+v", s)
	}
}

func TestAReaderThatNeverCatchesUpDoesNotFillTheDisk(t *testing.T) {
	in := newInbox(&spool{memory: &budget{}, disk: &budget{limit: 2 * spoolFileSize}, limit: 2 << 20})
	defer in.close()
	for seq := range int64(3 * spoolFileSize / 1024) {
		if err := in.add(numbered(seq)); err != nil {
			t.Fatal(err)
		}
		if seq >= 1024 {
			takeNumbered(t, &in)
		}
	}
}

func TestStreamsShareTheLimitsOfTheProcess(t *testing.T) {
	memory := &budget{limit: 1 << 20}
	disk := &budget{limit: 3 << 20}
	first := newInbox(&spool{memory: memory, disk: disk, limit: 2 << 20})
	second := newInbox(&spool{memory: memory, disk: disk, limit: 2 << 20})
	if err := fill(t, &first); !errors.Is(err, ErrUnread) || !strings.Contains(err.Error(), "2 MiB for one session") {
		t.Error(err)
	}
	if err := fill(t, &second); !errors.Is(err, ErrUnread) || !strings.Contains(err.Error(), "3 MiB for all sessions") {
		t.Error(err)
	}

	keepingUp := newInbox(&spool{memory: memory, disk: disk})
	for seq := range int64(100) {
		if err := keepingUp.add(numbered(seq)); err != nil {
			t.Fatalf("a stream that is read suffers for the others: %v", err)
		}
		takeNumbered(t, &keepingUp)
	}
	for second.ready() {
		takeNumbered(t, &second)
	}
	first.close()
	if second.taken < 900 || memory.used.Load() != 0 || disk.used.Load() != 0 {
		t.Errorf("%d frames were kept; %d and %d bytes are in use", second.taken, memory.used.Load(), disk.used.Load())
	}
}

func TestInboxFailsWithoutAFolderForTemporaryFiles(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	in := newInbox(newSpool())
	defer in.close()
	if err := fill(t, &in); !errors.Is(err, ErrUnread) || !errors.Is(err, os.ErrNotExist) {
		t.Error(err)
	}
}

func TestInboxFailsRatherThanDrops(t *testing.T) {
	in := newInbox(newSpool())
	defer in.close()
	for seq := range int64(maxHeldFrames) {
		if err := in.add(&frame{seq: seq + 1}); err != nil {
			t.Fatal(err)
		}
	}
	if err := in.add(&frame{seq: maxHeldFrames + 1}); !errors.Is(err, errInboxFull) {
		t.Errorf("past the cap: %v", err)
	}
}
