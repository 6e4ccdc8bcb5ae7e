package transfer

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// opaque is a side whose metadata cannot be read, so that files are replaced in place.
type opaque struct {
	fileSystem
	// beforeWrite, if set, sees each write to a file under its final name.
	beforeWrite func(end int64) error
}

func (opaque) sameMetadata(context.Context, string, string) (bool, error) { return false, nil }

func (o opaque) open(name string, flag int, perm fs.FileMode) (file, error) {
	opened, err := o.fileSystem.open(name, flag, perm)
	if err != nil || o.beforeWrite == nil || strings.Contains(name, draftPrefix) {
		return opened, err
	}
	return hookedFile{opened, o.beforeWrite}, nil
}

type hookedFile struct {
	file
	beforeWrite func(end int64) error
}

func (f hookedFile) WriteAt(p []byte, offset int64) (int, error) {
	if err := f.beforeWrite(offset + int64(len(p))); err != nil {
		return 0, err
	}
	return f.file.WriteAt(p, offset)
}

// inPlace makes the destination opaque, and gives it a file f.
func (w *world) inPlace(old []byte, beforeWrite func(end int64) error) {
	w.here = func(files fileSystem) fileSystem { return opaque{files, beforeWrite} }
	w.there = w.here
	must(w.t, os.WriteFile(w.to+"/f", old, 0o644), os.Chtimes(w.to+"/f", longAgo, longAgo))
}

func TestAFullDiskLeavesTheOldVersion(t *testing.T) {
	bothWays(t, func(w *world) {
		old := noise(megabyte, 1)
		w.inPlace(old, func(end int64) error {
			if end > 3*megabyte {
				return syscall.ENOSPC
			}
			return nil
		})
		w.put("f", noise(4*megabyte, 2))
		w.start(Request{}, "f", "").fails("no space left")
		w.holds("f", old)
		w.lists("f")
		if info, _ := os.Stat(w.to + "/f"); !info.ModTime().Equal(longAgo) {
			w.t.Errorf("its time is %v", info.ModTime())
		}
	})
}

// The first copy is suspended in mid-write: for less time than breaks its lock, and then for more.
func TestTwoCopiesInPlaceLeaveOneVersion(t *testing.T) {
	for pause, winner := range map[time.Duration]string{staleLockAge / 2: "b", 2 * staleLockAge: "a"} {
		bothWays(t, func(w *world) {
			var writes atomic.Int32
			suspended := make(chan struct{})
			w.inPlace([]byte("old"), func(int64) error {
				if writes.Add(1) == 2 {
					close(suspended)
					time.Sleep(pause)
				}
				return nil
			})
			sources := map[string][]byte{"a": w.put("a", noise(3*megabyte, 1)), "b": w.put("b", noise(2*megabyte, 2))}
			first := w.start(Request{}, "a", "f")
			<-suspended
			second := w.start(Request{}, "b", "f")
			first.ok()
			second.ok()
			w.holds("f", sources[winner])
			w.lists("f")
			if len(w.sessions) != 2 {
				w.t.Errorf("the wait cost %d sessions", len(w.sessions)-2)
			}
		})
	}
}

func TestTwoLinksToOneFileAreWrittenInTurn(t *testing.T) {
	bothWays(t, func(w *world) {
		var writes atomic.Int32
		w.inPlace([]byte("old"), func(int64) error {
			if writes.Add(1) == 2 {
				time.Sleep(20 * time.Second)
			}
			return nil
		})
		must(w.t, os.Link(w.to+"/f", w.to+"/g"))
		f, g := w.put("f", noise(3*megabyte, 1)), w.put("g", noise(3*megabyte, 2))
		w.start(Request{}, "f", "g", "").ok()
		if got, _ := os.ReadFile(w.to + "/f"); !bytes.Equal(got, f) && !bytes.Equal(got, g) {
			w.t.Error("the file is a mix")
		}
	})
}

// withShell runs the scripts that a side is given.
type withShell struct{ opaque }

func (withShell) run(ctx context.Context, script string, arguments ...string) (string, error) {
	return local{}.run(ctx, script, arguments...)
}

func TestTwoLinksToOneFileGetNoDifferentContents(t *testing.T) {
	bothWays(t, func(w *world) {
		w.inPlace([]byte("old"), nil)
		w.here = func(files fileSystem) fileSystem { return withShell{opaque{fileSystem: files}} }
		w.there = w.here
		must(w.t, os.Link(w.to+"/f", w.to+"/g *"), os.WriteFile(w.to+"/h", []byte("old"), 0o644))
		must(w.t, os.Chtimes(w.to+"/h", longAgo, longAgo))
		f, h := w.put("f", []byte("one")), w.put("h", []byte("own"))
		w.put("g *", []byte("two"))
		if got := w.start(Request{Recursive: true}, ".", "").fails("hard link"); len(got.Failures) != 2 {
			w.t.Error(got.Failures)
		}
		w.holds("f", []byte("old"))
		w.holds("h", h)
		w.lists("f g * h")

		w.put("g *", f)
		w.start(Request{Recursive: true}, ".", "").ok()
		w.holds("g *", f)
	})
}

func TestALostSessionWhileWritingInPlace(t *testing.T) {
	oneWay(t, true, func(w *world) {
		w.inPlace(noise(2*megabyte, 1), nil)
		data := w.put("f", noise(3*megabyte, 2))
		copying := w.start(Request{}, "f", "")
		w.awaitMoved(4 * megabyte)
		w.first().cut()
		if took := copying.ok().Took; took > staleLockAge/2 {
			t.Errorf("it took %v", took)
		}
		w.holds("f", data)
		w.lists("f")
	})
}

func TestAnInterruptLetsAWriteInPlaceFinish(t *testing.T) {
	oneWay(t, true, func(w *world) {
		w.inPlace([]byte("old"), nil)
		data := w.put("f", noise(4*megabyte, 1))
		w.interrupted(Request{}, 5*megabyte, "f", "")
		w.holds("f", data)
		w.lists("f")
	})
}

func TestAWriteInPlaceThatIsCutShortIsNamed(t *testing.T) {
	oneWay(t, true, func(w *world) {
		w.inPlace(noise(3*megabyte, 1), func(int64) error {
			time.Sleep(overwriteGrace)
			return nil
		})
		data := w.put("f", noise(3*megabyte, 2))
		copying := w.start(Request{}, "f", "")
		w.awaitMoved(4 * megabyte)
		copying.interrupt()
		copying.fails("may be incomplete")

		before := w.moved.Load()
		w.there = func(files fileSystem) fileSystem { return opaque{files, nil} }
		took := w.start(Request{}, "f", "").ok().Took
		w.holds("f", data)
		w.lists("f")
		if again := w.moved.Load() - before; again > 4*megabyte || took > staleLockAge/2 {
			t.Errorf("the second run moved %d bytes in %v", again, took)
		}
	})
}

type noRename struct{ fileSystem }

func (noRename) rename(string, string) error { return syscall.ENOSYS }

func TestADiskThatCannotRename(t *testing.T) {
	bothWays(t, func(w *world) {
		w.here = func(files fileSystem) fileSystem { return noRename{files} }
		w.there = w.here
		outside := w.t.TempDir() + "/outside"
		must(w.t, os.WriteFile(w.to+"/old", []byte("old and long"), 0o644), os.WriteFile(w.to+"/link", nil, 0o644),
			os.Symlink(outside, w.to+"/big"), os.Symlink("old", w.from+"/link"))
		big := w.put("big", noise(2*megabyte, 1))
		w.put("empty", nil)
		w.put("old", []byte("new"))
		w.start(Request{Recursive: true, Links: true}, ".", "").ok()
		w.lists("big empty link old")
		w.holds("big", big)
		w.holds("link", []byte("new"))
		if _, err := os.Lstat(outside); err == nil {
			w.t.Error("a link was written through")
		}
	})
}

func TestAModeThatNarrowsDuringTheCopyIsKept(t *testing.T) {
	bothWays(t, func(w *world) {
		must(w.t, os.WriteFile(w.to+"/f", nil, 0o644))
		w.put("f", noise(2*megabyte, 1))
		copying := w.start(Request{}, "f", "")
		w.awaitMoved(megabyte)
		must(w.t, os.Chmod(w.to+"/f", 0o600))
		copying.ok()
		if info, _ := os.Stat(w.to + "/f"); info.Mode() != 0o600 {
			w.t.Errorf("it is %v", info.Mode())
		}
	})
}
