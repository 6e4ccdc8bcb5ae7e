package audit

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
)

func TestALineAfterARestartStandsAlone(t *testing.T) {
	for before, want := range map[string]string{"": "", "{}\n": "{}\n", "{}\n{\"ver": "{}\n{\"ver\n"} {
		path := filepath.Join(t.TempDir(), "audit.jsonl")
		if err := os.WriteFile(path, []byte(before), 0o600); err != nil {
			t.Fatal(err)
		}
		log, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(log.Reopen(), log.Write(Event{Kind: Login}), log.Close()); err != nil {
			t.Fatal(err)
		}
		content, _ := os.ReadFile(path)
		if !strings.HasPrefix(string(content), want+`{"version":1,`) {
			t.Errorf("after %q the log is %q", before, content)
		}
	}
}

func TestAnUnreadLogFailsAndThenTellsOfTheGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		log := &Log{path: stdoutPath, lock: make(chan struct{}, 1), file: writer}
		for range 2 {
			if err := log.Write(Event{Kind: Login}); !errors.Is(err, ErrStuck) {
				t.Fatalf("got %v", err)
			}
		}
		log.Recover()
		if !errors.Is(log.Err(), ErrStuck) {
			t.Fatalf("while unread: %v", log.Err())
		}

		go log.Recover()
		lines := bufio.NewScanner(reader)
		for _, want := range []string{`"event":"login"`, "may be missing: 2"} {
			if !lines.Scan() || !strings.Contains(lines.Text(), want) {
				t.Errorf("%q lacks %q", lines.Text(), want)
			}
		}
		synctest.Wait()
		log.Recover()
		if log.Err() != nil {
			t.Errorf("once read: %v", log.Err())
		}
	})
}
