package fleet

import (
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

func TestNamesAndTagsCannotControlTheTerminal(t *testing.T) {
	hostile := instance(longID, "db\u009b2J\u202e", "us-east-1", "")
	hostile.Tags = map[string]string{"Note": "a\nb\x1b[H"}
	encoded, err := JSON([]Instance{hostile})
	if err != nil {
		t.Fatal(err)
	}
	for _, shown := range []string{encoded, Table([]Instance{hostile}, false, []string{"note"})} {
		if !strings.Contains(shown, `db\u009b2J\u202e`) || !strings.Contains(shown, `a\nb`) ||
			strings.ContainsAny(shown, "\u009b\u202e\x1b") {
			t.Errorf("got %q", shown)
		}
	}
}

func TestAShortIDComesWithItsPlaceAmongSeveral(t *testing.T) {
	old := instance("i-0000000f", "old", "us-east-1", "")
	old.Place.Suffix = "staging"
	listing := Listing{Instances: []Instance{old, instance(longID, "new", "us-east-1", "")}}
	for places, want := range map[int]string{1: "i-0000000f", 2: "i-0000000f.us-east-1.staging.ssm"} {
		listing.Places = make([]target.Place, places)
		if got := listing.IDs(); got != want+"\n"+longID+"\n" {
			t.Errorf("among %d places, got %q", places, got)
		}
	}
}
