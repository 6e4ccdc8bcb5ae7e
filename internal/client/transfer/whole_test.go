package transfer

import (
	"bytes"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
)

// edit changes the middle and the end of a source, and keeps its size and time.
func (w *world) edit(name string, inPlace bool) []byte {
	path := w.from + "/" + name
	content, err := os.ReadFile(path)
	must(w.t, err)
	content[40<<10]++
	content[len(content)-40<<10]++
	if inPlace {
		return w.put(name, content)
	}
	w.put(name+".new", content)
	must(w.t, os.Rename(path+".new", path))
	return content
}

// oneVersionOrNone checks the result of a copy whose source changed.
func (w *world) oneVersionOrNone(result Result, name string, versions ...[]byte) {
	w.t.Helper()
	got, err := os.ReadFile(w.to + "/" + name)
	isIt := func(version []byte) bool { return bytes.Equal(version, got) }
	if len(result.Failures) > 0 {
		w.lists("")
	} else if err != nil || !slices.ContainsFunc(versions, isIt) {
		w.t.Errorf("%d bytes of no one version, and no failure: %v", len(got), err)
	}
}

func TestASourceThatIsReplacedInMidCopy(t *testing.T) {
	for _, inPlace := range []bool{false, true} {
		bothWays(t, func(w *world) {
			before := w.put("f", noise(8*megabyte, 1))
			copying := w.start(Request{Sessions: 4}, "f", "")
			w.awaitMoved(200 << 10)
			after := w.edit("f", inPlace)
			w.oneVersionOrNone(copying.wait(), "f", before, after)
		})
	}
}

func TestASmallSourceThatChangesWithinItsSecondIsReported(t *testing.T) {
	oneWay(t, false, func(w *world) {
		w.put("f", noise(120<<10, 1))
		now := time.Now()
		must(t, os.Chtimes(w.from+"/f", now, now))
		copying := w.start(Request{}, "f", "")
		w.awaitMoved(64 << 10)
		w.edit("f", true)
		must(t, os.Chtimes(w.from+"/f", now, now))
		copying.fails("changed during the copy")
		w.lists("")
	})
}

func appendTo(t *testing.T, path string) {
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	_, err = log.WriteString("another line\n")
	must(t, err, log.Close())
}

func TestAGrowingLogIsCopiedUpToItsSizeAtTheStart(t *testing.T) {
	for _, noCommands := range []bool{false, true} {
		bothWays(t, func(w *world) {
			w.noCommands = noCommands
			data := w.put("log", noise(3*megabyte, 1))
			copying := w.start(Request{Sessions: 2}, "log", "")
			w.awaitMoved(megabyte)
			appendTo(w.t, w.from+"/log")
			if notices := copying.ok().Notices; len(notices) != 1 || !strings.Contains(notices[0], "growing") {
				w.t.Errorf("notices: %q", notices)
			}
			w.holds("log", data)
		})
	}
}

func TestASourceThatIsRewrittenLargerIsNotTakenForALog(t *testing.T) {
	for _, noCommands := range []bool{false, true} {
		bothWays(t, func(w *world) {
			w.noCommands = noCommands
			w.put("f", noise(3*megabyte, 1))
			copying := w.start(Request{}, "f", "")
			w.awaitMoved(megabyte)
			w.put("f", noise(4*megabyte, 2))
			copying.fails("changed during the copy")
			w.lists("")
		})
	}
}

func (w *world) interrupted(request Request, moved int64, operands ...string) {
	copying := w.start(request, operands...)
	w.awaitMoved(w.moved.Load() + moved)
	copying.interrupt()
	copying.fails("interrupted")
}

func TestAResumeKeepsOnlyWhatIsStillTheSource(t *testing.T) {
	const size = 6 * megabyte
	for _, edited := range []bool{false, true} {
		bothWays(t, func(w *world) {
			data := w.put("f", noise(size, 1))
			w.interrupted(Request{}, size/2, "f", "")
			if edited {
				data = w.edit("f", true)
			}
			before := w.moved.Load()
			w.start(Request{}, "f", "").ok()
			w.holds("f", data)
			w.lists("f")
			if again := w.moved.Load() - before; (again >= size) != edited {
				w.t.Errorf("the second run moved %d bytes", again)
			}
		})
	}
}

func TestTwoCopiesIntoOneFolderBothResume(t *testing.T) {
	const size = 6 * megabyte
	bothWays(t, func(w *world) {
		a, b := w.put("a", noise(size, 1)), w.put("b", noise(size, 2))
		first, second := w.start(Request{}, "a", ""), w.start(Request{}, "b", "")
		w.awaitMoved(size)
		for _, copying := range []*running{first, second} {
			copying.interrupt()
			copying.fails("interrupted")
		}
		before := w.moved.Load()
		w.start(Request{}, "a", "").ok()
		w.start(Request{}, "b", "").ok()
		w.holds("a", a)
		w.holds("b", b)
		w.lists("a b")
		if again := w.moved.Load() - before; again > size*5/4 {
			w.t.Errorf("the second runs moved %d bytes", again)
		}
	})
}

func TestTwoCopiesToOneFileShareNoDraft(t *testing.T) {
	bothWays(t, func(w *world) {
		w.put("a", noise(3*megabyte, 1))
		b := w.put("b", noise(3*megabyte, 2))
		first := w.start(Request{}, "a", "f")
		w.awaitMoved(megabyte)
		second := w.start(Request{}, "b", "f")
		first.ok()
		second.ok()
		w.holds("f", b)
		w.lists("f")
	})
}

func TestTwoSourcesWithOneNameAreNotMixed(t *testing.T) {
	bothWays(t, func(w *world) {
		first := w.put("a/f", noise(2*megabyte, 1))
		w.put("b/f", noise(2*megabyte, 2))
		w.put("b/g", nil)
		w.start(Request{Recursive: true}, "a/.", "b/.", "").fails("another source has the same name")
		w.holds("f", first)
		w.lists("f g")
	})
}

func TestAFailedCopyOfAFolderCarriesOnInTheSamePlace(t *testing.T) {
	for _, others := range []string{"", " new/a"} {
		bothWays(t, func(w *world) {
			if others != "" {
				w.put("d/a", []byte("a"))
			}
			must(w.t, os.MkdirAll(w.from+"/d", 0o755), os.Symlink("../later", w.from+"/d/link"))
			for range 2 {
				w.start(Request{Recursive: true}, "d", "new").fails("link")
			}
			w.put("later", nil)
			w.start(Request{Recursive: true, Preserve: others != ""}, "d", "new").ok()
			w.lists("new" + others + " new/link")
			w.start(Request{Recursive: true}, "d", "new").ok()
			w.holds("new/d/link", nil)
		})
	}
}

// folding is a disk that ignores case below a folder.
type folding struct {
	fileSystem
	below string
}

func (f folding) fold(name string) string {
	if rest, ok := strings.CutPrefix(name, f.below); ok {
		return f.below + strings.ToLower(rest)
	}
	return name
}

func (f folding) Lstat(name string) (plan.Info, error) { return f.fileSystem.Lstat(f.fold(name)) }
func (f folding) mkdir(name string, perm fs.FileMode) error {
	return f.fileSystem.mkdir(f.fold(name), perm)
}
func (f folding) remove(name string) error { return f.fileSystem.remove(f.fold(name)) }

func (f folding) open(name string, flag int, perm fs.FileMode) (file, error) {
	return f.fileSystem.open(f.fold(name), flag, perm)
}

func (f folding) rename(from, to string) error {
	return f.fileSystem.rename(f.fold(from), f.fold(to))
}

func TestNamesThatADiskFoldsTogether(t *testing.T) {
	bothWays(t, func(w *world) {
		for _, name := range []string{"Dir/f", "Makefile", "dir/f", "makefile"} {
			w.put(name, []byte(name))
		}
		w.start(Request{Recursive: true}, ".", "").ok()
		w.lists("Dir Dir/f Makefile dir dir/f makefile")

		w.to = w.t.TempDir()
		w.here = func(files fileSystem) fileSystem { return folding{files, w.to} }
		w.there = w.here
		if result := w.start(Request{Recursive: true}, ".", "").fails(`"Makefile"`); len(result.Failures) != 2 {
			w.t.Errorf("failures: %v", result.Failures)
		}
		w.lists("dir dir/f makefile")
		w.holds("makefile", []byte("Makefile"))
		w.holds("dir/f", []byte("Dir/f"))
	})
}

type windows struct{ fileSystem }

func (windows) isWindows() bool { return true }

func TestFromWindowsNothingBecomesWritableByOthers(t *testing.T) {
	bothWays(t, func(w *world) {
		w.put("d/f", nil)
		must(w.t, os.Chmod(w.from+"/d/f", 0o666), os.Chmod(w.from+"/d", 0o777))
		asWindows := func(files fileSystem) fileSystem { return windows{files} }
		if w.upload {
			w.here = asWindows
		} else {
			w.there = asWindows
		}
		// No shell expands this there.
		w.start(Request{Recursive: true, Preserve: true}, "*", "").ok()
		for name, want := range map[string]fs.FileMode{"/d": 0o755, "/d/f": 0o644} {
			if info, err := os.Stat(w.to + name); err != nil || info.Mode().Perm() != want {
				w.t.Errorf("%s: %v, %v", name, info, err)
			}
		}
	})
}

func TestATimeThatSFTPCannotCarryIsRefused(t *testing.T) {
	for _, year := range []int{1960, 2096, 2110} {
		bothWays(t, func(w *world) {
			w.put("f", []byte("old"))
			then := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)
			must(w.t, os.Chtimes(w.from+"/f", then, then))
			copying := w.start(Request{Preserve: true}, "f", "")
			if !w.upload || year != 2096 {
				copying.fails("before 1970")
				w.lists("")
				return
			}
			copying.ok()
			if info, _ := os.Stat(w.to + "/f"); !info.ModTime().Equal(then) {
				w.t.Errorf("its time is %v", info.ModTime())
			}
		})
	}
}

// watched notes the order of syncs and renames.
type watched struct {
	fileSystem
	t      *testing.T
	synced map[string]int64
}

type watchedFile struct {
	file
	onSync func(size int64)
}

func (f watchedFile) Sync() error {
	info, err := f.Stat()
	if err == nil {
		f.onSync(info.Size())
	}
	return err
}

func (w watched) open(name string, flag int, perm fs.FileMode) (file, error) {
	opened, err := w.fileSystem.open(name, flag, perm)
	return watchedFile{opened, func(size int64) { w.synced[name] = size }}, err
}

func (w watched) rename(from, to string) error {
	if info, _ := w.Stat(from); w.synced[from] != info.Size {
		w.t.Errorf("%s is renamed with %d of %d bytes on disk", to, w.synced[from], info.Size)
	}
	return w.fileSystem.rename(from, to)
}

func TestAFileIsOnDiskBeforeItHasItsName(t *testing.T) {
	for _, size := range []int{10, 2 * megabyte} {
		bothWays(t, func(w *world) {
			synced := map[string]int64{}
			w.here = func(files fileSystem) fileSystem { return watched{files, w.t, synced} }
			w.there = w.here
			w.put("f", noise(size, 1))
			w.start(Request{}, "f", "").ok()
			if len(synced) != 1 {
				w.t.Errorf("synced %v", synced)
			}
		})
	}
}

func TestUpdateAndDryRun(t *testing.T) {
	bothWays(t, func(w *world) {
		w.put("d/same", []byte("1"))
		w.put("d/grown", []byte("1"))
		w.put("d/touched", []byte("1"))
		update := Request{Recursive: true, Update: true}
		w.start(update, "d", "").ok()
		w.put("d/grown", []byte("22"))
		w.put("d/sub/a\nb", nil)
		must(w.t, os.Chtimes(w.from+"/d/touched", longAgo, longAgo.Add(time.Second)))

		dry := w.start(Request{Recursive: true, Update: true, DryRun: true}, "d", "")
		dry.ok()
		listed := strings.NewReplacer(w.from, "F", w.to, "T").Replace(dry.stdout.String())
		const want = "replace F/d/grown -> T/d/grown\nmkdir T/d/sub\n" +
			`copy "F/d/sub/a\nb" -> "T/d/sub/a\nb"` + "\nreplace F/d/touched -> T/d/touched\n"
		if listed != want {
			w.t.Errorf("listed:\n%s", listed)
		}
		w.lists("d d/grown d/same d/touched")

		for _, want := range []Result{{Files: 3, Unchanged: 1}, {Unchanged: 4}} {
			if got := w.start(update, "d", "").ok(); got.Files != want.Files || got.Unchanged != want.Unchanged {
				w.t.Errorf("got %+v, want %+v", got, want)
			}
		}
	})
}

func TestAnUpdateMissesNeitherAModeNorAnEditWithinTheSecond(t *testing.T) {
	bothWays(t, func(w *world) {
		update := Request{Update: true, Preserve: true}
		save := func(content string) {
			w.put("f", []byte(content))
			must(w.t, os.Chtimes(w.from+"/f", time.Now(), time.Now()))
		}
		for _, content := range []string{"1", "2"} {
			save(content)
			w.start(update, "f", "").ok()
			w.holds("f", []byte(content))
		}
		must(w.t, os.Chmod(w.from+"/f", 0o600))
		w.start(update, "f", "").ok()
		if info, err := os.Stat(w.to + "/f"); err != nil || info.Mode() != 0o600 {
			w.t.Error(info.Mode(), err)
		}
	})
}

func TestLinksAreCopiedButNeverWrittenThrough(t *testing.T) {
	bothWays(t, func(w *world) {
		outside := w.t.TempDir()
		w.put("first/f", nil)
		must(w.t, os.Symlink(outside, w.from+"/first/dir"), os.Symlink(outside+"/new", w.from+"/first/file"))
		w.put("second/dir/escaped", nil)
		w.put("second/file", []byte("replaces the link"))
		links := Request{Recursive: true, Links: true}

		w.start(links, "first/.", "second/.", "").fails("same name")
		if target, err := os.Readlink(w.to + "/dir"); target != outside {
			w.t.Errorf("the link holds %q: %v", target, err)
		}
		w.start(links, "second/.", "").fails("something else has that name")
		w.holds("file", []byte("replaces the link"))
		if escaped, _ := os.ReadDir(outside); len(escaped) > 0 {
			w.t.Errorf("%v got outside", escaped)
		}
	})
}

func TestStdoutGetsEachByteOnceAcrossALostSession(t *testing.T) {
	oneWay(t, false, func(w *world) {
		want := slices.Concat(w.put("a", noise(3*megabyte, 1)), w.put("b", []byte("small")))
		copying := w.start(Request{Sessions: 4}, "*", "-")
		w.awaitMoved(3 * megabyte / 2)
		w.first().cut()
		copying.ok()
		if !bytes.Equal(copying.stdout.Bytes(), want) {
			t.Errorf("wrote %d bytes of %d", copying.stdout.Len(), len(want))
		}
		w.start(Request{Recursive: true}, ".", "-").fails("a folder cannot")
	})
}

// unsized is a side whose files give no size, as those in /proc.
type unsized struct{ fileSystem }

type unsizedFile struct{ file }

type unsizedInfo struct{ fs.FileInfo }

func (unsizedInfo) Size() int64 { return 0 }

func (f unsizedFile) Stat() (fs.FileInfo, error) {
	info, err := f.file.Stat()
	return unsizedInfo{info}, err
}

func (u unsized) Stat(name string) (plan.Info, error) {
	info, err := u.fileSystem.Stat(name)
	info.Size = 0
	return info, err
}

func (u unsized) open(name string, flag int, perm fs.FileMode) (file, error) {
	opened, err := u.fileSystem.open(name, flag, perm)
	return unsizedFile{opened}, err
}

func TestAFileThatGivesNoSizeIsReadToItsEnd(t *testing.T) {
	oneWay(t, false, func(w *world) {
		w.there = func(files fileSystem) fileSystem { return unsized{files} }
		data := w.put("f", noise(2*megabyte, 1))
		w.start(Request{}, "f", "").ok()
		w.holds("f", data)
	})
}

func TestAResumeFollowsALogThatGrewAndAModeThatNarrowed(t *testing.T) {
	const size = 6 * megabyte
	for _, request := range []Request{{}, {Preserve: true}} {
		bothWays(t, func(w *world) {
			data := append(w.put("log", noise(size, 1)), "another line\n"...)
			w.interrupted(request, size/2, "log", "")
			appendTo(w.t, w.from+"/log")
			must(w.t, os.Chmod(w.from+"/log", 0o600))
			before := w.moved.Load()
			w.start(request, "log", "").ok()
			w.holds("log", data)
			if info, _ := os.Stat(w.to + "/log"); info.Mode() != 0o600 || w.moved.Load()-before >= size {
				w.t.Errorf("it is %v, after %d more bytes", info.Mode(), w.moved.Load()-before)
			}
		})
	}
}

func TestARerunRemovesDraftsOfFilesThatItLeavesOut(t *testing.T) {
	oneWay(t, true, func(w *world) {
		w.put("d/f", noise(megabyte, 1))
		copying := w.start(Request{Recursive: true}, "d", "")
		time.Sleep(500 * time.Millisecond)
		copying.interrupt()
		copying.fails("interrupted")
		if left, _ := os.ReadDir(w.to + "/d"); len(left) != 1 {
			t.Fatalf("the first run left %v", left)
		}
		w.start(Request{Recursive: true, Exclude: []string{"f"}}, "d", "").ok()
		w.lists("d")
	})
}
