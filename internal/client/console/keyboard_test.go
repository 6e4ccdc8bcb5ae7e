package console

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheEscapeWorksOnlyAtTheStartOfALine(t *testing.T) {
	for typed, want := range map[string]string{
		"~.": "<quit>", "ls\r~.x": "ls\r<quit>", "a~.": "a~.", "~~.": "~.", "~/bin\r": "~/bin\r", "~\r~.": "~\r<quit>",
	} {
		var k keyboard
		got := ""
		for i, quit := 0, false; i < len(typed) && !quit; i++ {
			var passed []byte
			passed, quit = k.filter([]byte{typed[i]})
			got += string(passed)
			if quit {
				got += "<quit>"
			}
		}
		if got != want {
			t.Errorf("%q: got %q", typed, got)
		}
	}
}

func TestWhichInputExplainsAShellsEnd(t *testing.T) {
	for input, want := range map[string]bool{
		"": false, "sleep 50\n": false, "test -e x || exit\nmake\n": false, "echo exited\n": false,
		"make; exit\n": true, "make\nlogout\r\n\n": true, "make\n\x04": true, "exec make\n": true,
	} {
		var keys keyboard
		keys.note([]byte(input))
		if keys.explainsEnd() != want {
			t.Errorf("%q: want %v", input, want)
		}
	}
	synctest.Test(t, func(t *testing.T) {
		terminal := keyboard{escapes: true}
		terminal.note([]byte("\x1b[A\r"))
		soon := terminal.explainsEnd()
		time.Sleep(exitTime)
		if !soon || terminal.explainsEnd() {
			t.Error("a key on a terminal must count for a while, and no longer")
		}
	})
}
