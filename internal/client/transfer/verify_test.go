package transfer

import (
	"os"
	"testing"
	"time"
)

// rewrite changes a source between two samples, and appends to it.
func (w *world) rewrite(name string, inPlace bool) []byte {
	content := append(w.edit(name, inPlace), "another line\n"...)
	appendTo(w.t, w.from+"/"+name)
	return content
}

func TestSamplesNeverVouchForASourceThatChanged(t *testing.T) {
	const size = 4 * megabyte
	for name, test := range map[string]func(*world){
		"between runs": func(w *world) {
			w.interrupted(Request{}, size/2, "f", "")
			data := w.rewrite("f", true)
			w.start(Request{}, "f", "").ok()
			w.holds("f", data)
		},
		"in mid-copy": func(w *world) {
			copying := w.start(Request{}, "f", "")
			w.awaitMoved(size / 2)
			w.rewrite("f", true)
			copying.fails("changed during the copy")
			w.lists("")
		},
		"by a rename, before other sessions open it": func(w *world) {
			before := w.put("f", noise(2*size, 1))
			copying := w.start(Request{Sessions: 4}, "f", "")
			w.awaitMoved(200 << 10)
			after := append(noise(2*size, 1), '\n')
			for i := megabyte; i < len(after)-chunkSize; i += (2*size - chunkSize) / (samples - 1) {
				after[i]++
			}
			after[40<<10]++
			w.put("new", after)
			must(w.t, os.Rename(w.from+"/new", w.from+"/f"))
			w.oneVersionOrNone(copying.wait(), "f", before, after)
		},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(w *world) {
				w.noCommands = true
				w.put("f", noise(size, 1))
				test(w)
			})
		})
	}
}

func TestAnEditWithinTheSecondOfTheLastOneIsFoundWithoutADigest(t *testing.T) {
	for _, interrupt := range []bool{false, true} {
		oneWay(t, false, func(w *world) {
			w.noCommands = true
			before := w.put("f", noise(4*megabyte, 1))
			now := time.Now()
			must(t, os.Chtimes(w.from+"/f", now, now))
			copying := w.start(Request{}, "f", "")
			w.awaitMoved(300 << 10)
			after := w.edit("f", true)
			must(t, os.Chtimes(w.from+"/f", now, now))
			if interrupt {
				copying.interrupt()
				copying.fails("interrupted")
				time.Sleep(time.Hour)
				copying = w.start(Request{}, "f", "")
			}
			w.oneVersionOrNone(copying.wait(), "f", before, after)
		})
	}
}

func TestOneSessionFindsAnEditThatSetsTheTimeBack(t *testing.T) {
	bothWays(t, func(w *world) {
		w.put("f", noise(3*megabyte, 1))
		copying := w.start(Request{}, "f", "")
		w.awaitMoved(megabyte)
		w.edit("f", true)
		copying.fails("changed during the copy")
	})
}

func TestASourceThatIsRenamedAwayIsStillCopied(t *testing.T) {
	bothWays(t, func(w *world) {
		data := w.put("log", noise(2*megabyte, 1))
		copying := w.start(Request{}, "log", "")
		w.awaitMoved(megabyte)
		must(w.t, os.Rename(w.from+"/log", w.from+"/log.1"))
		w.put("log", nil)
		copying.ok()
		w.holds("log", data)
	})
}

func TestStdoutReportsARewriteWithoutADigest(t *testing.T) {
	oneWay(t, false, func(w *world) {
		w.noCommands = true
		w.put("f", noise(3*megabyte, 1))
		copying := w.start(Request{}, "f", "-")
		w.awaitMoved(2 * megabyte)
		w.rewrite("f", true)
		copying.fails("changed during the copy")
	})
}

func TestARerunCopiesAFinishedFileThatKeptItsSizeAndTime(t *testing.T) {
	test := func(w *world) {
		w.put("built", []byte("v1"))
		w.put("same", []byte("v1"))
		w.start(Request{}, "built", "same", "late", "").fails("late")
		w.put("late", nil)
		w.put("built.new", []byte("v2"))
		must(w.t, os.Rename(w.from+"/built.new", w.from+"/built"))
		if result := w.start(Request{}, "built", "same", "late", "").ok(); result.Unchanged != 1 {
			w.t.Errorf("got %+v", result)
		}
		w.holds("built", []byte("v2"))
	}
	bothWays(t, test)
}
