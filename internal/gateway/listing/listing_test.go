package listing

import (
	"io"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/picker"
)

func TestTheMenuPutsAMatchOfTheNameFirst(t *testing.T) {
	build, db := instance(1, "build", "", "app"), instance(2, "db", "", "app")
	build.ID = "i-01768db3"
	menu := NewMenu([]Instance{build, db})
	screen := picker.Screen{In: strings.NewReader("db\r"), Out: io.Discard, Size: func() (int, int) { return 80, 24 }}
	chosen, err := screen.Pick(t.Context(), menu.Heading, menu.Choices)
	if got := menu.Destinations[chosen].ID; err != nil || got != db.ID {
		t.Errorf("got %s, %v, want %s", got, err, db.ID)
	}
}
