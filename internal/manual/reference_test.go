package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type sample struct {
	// Low and High are the bounds.
	//
	// This paragraph is for programmers.
	Low  int `yaml:"low"`
	High int `yaml:"high"`
	Bare int `yaml:"bare"`
}

func TestAKeyNeedsADescription(t *testing.T) {
	format := func(v any) string { return fmt.Sprint(v) }
	tables, err := Keys{Repository: "../..", Defaults: sample{Low: 1, High: 2}, Format: format}.Tables()
	if want := "| `low`, `high` | The bounds (default `1`, `2`) |\n"; !strings.HasSuffix(tables["keys"], want) {
		t.Errorf("got %q", tables)
	}
	if err == nil || !strings.HasPrefix(err.Error(), "manual.sample.Bare needs") {
		t.Errorf("got %v", err)
	}
}

func TestAStalePageFailsUntilItIsUpdated(t *testing.T) {
	path := filepath.Join(t.TempDir(), "page.md")
	if err := os.WriteFile(path, []byte("<!-- generated: a -->\nold\n<!-- end -->\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	tables := map[string]string{"a": "new\n"}
	if Sync(path, tables, false) == nil || Sync(path, tables, true) != nil || Sync(path, tables, false) != nil {
		t.Error("it should fail, update, and then pass")
	}
	if Sync(path, map[string]string{"a": "new\n", "b": "more\n"}, true) == nil {
		t.Error("a table with no place was accepted")
	}
}
