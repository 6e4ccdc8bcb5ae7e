package picker

import (
	"io"
	"strings"
	"testing"
)

func TestCtrlZErasesTheMenuAndKeepsTheQuery(t *testing.T) {
	var shown strings.Builder
	var whenSuspended string
	screen := Screen{
		In: strings.NewReader("b\x1a\rnext"), Out: &shown, Size: func() (int, int) { return 80, 24 },
		Suspend: func() error {
			whenSuspended = shown.String()
			return nil
		},
	}
	chosen, err := screen.Pick(t.Context(), "NAME", []Choice{{Row: "a"}, {Row: "b"}})
	unread, _ := io.ReadAll(screen.In)
	if chosen != 1 || err != nil || string(unread) != "next" {
		t.Errorf("got %d, %v, and left %q", chosen, err, unread)
	}
	if !strings.HasSuffix(whenSuspended, eraseBelow+markPastesStop) {
		t.Errorf("the screen had %q", whenSuspended)
	}
}
