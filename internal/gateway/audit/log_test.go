package audit

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed/signedtest"
)

func TestALineAfterARestartStandsAlone(t *testing.T) {
	for before, want := range map[string]string{"": "", "{}\n": "{}\n", "{}\n{\"ver": "{}\n{\"ver\n"} {
		path := filepath.Join(t.TempDir(), "audit.jsonl")
		if err := os.WriteFile(path, []byte(before), 0o600); err != nil {
			t.Fatal(err)
		}
		log, err := Open(path, t.TempDir(), signedtest.Keys(0))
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

func TestWhatIsAddedToALogIsNeverSignedOver(t *testing.T) {
	chained := func(head Head) string {
		const format = `{"version":1,"event":"login","chain":%q,"sequence":%d,"previous":%q}`
		return fmt.Sprintf(format, head.Chain, head.Sequence+1, head.Digest)
	}
	const forged = `{"version":1,"time":"2999-01-01T00:00:00Z","event":"login",`
	for added, faults := range map[*func(Head) string]int{
		new(func(Head) string { return "" }): 0,
		new(chained):                         1,
		new(func(Head) string { return forged + `"EVENT":""}` }):                                     1,
		new(func(Head) string { return forged + `"TIME":"1999-01-01T00:00:00Z"}` }):                  1,
		new(func(Head) string { return strings.Replace(forged, "2999", "1999", 1) + `"user":"a"}` }): 1,
	} {
		dir, keys := t.TempDir(), signedtest.Keys(0)
		path := filepath.Join(dir, "audit.jsonl")
		var err error
		for run := range 2 {
			log, openErr := Open(path, dir, keys)
			if openErr != nil {
				t.Fatal(openErr)
			}
			err = errors.Join(err, log.Write(Event{Kind: Start}), log.Write(Event{Kind: Login}))
			if run == 0 {
				_, _ = io.WriteString(log.file, (*added)(log.head)+"\n")
			}
			err = errors.Join(err, log.Close())
		}
		var found []error
		v := Verifier{
			Keys: keys, UnsignedUntil: time.Now(), Note: func(string) {}, Visit: func(Event, int) {},
			Fault: func(fault error) { found = append(found, fault) },
		}
		err = errors.Join(err, v.Read(t.Context(), path))
		if v.End(); len(found) != faults || len(v.Chains()) != 1 || err != nil {
			t.Errorf("after %s: %v, %v", (*added)(Head{}), found, err)
		}
	}
}

func TestAnUnreadLogFailsAndThenTellsOfTheGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		log, err := Open(stdoutPath, t.TempDir(), signedtest.Keys(0))
		if err != nil {
			t.Fatal(err)
		}
		log.file, log.torn = writer, false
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
