package transfer

import (
	"os"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/state"
)

func TestSplitOperand(t *testing.T) {
	for _, test := range []struct{ operand, goos, remote, path string }{
		{"me@web:", "linux", "me@web", "."},
		{"me@web:~/a:b", "linux", "me@web", "a:b"},
		{`me@win:C:\Users\me\`, "linux", "me@win", "/C:/Users/me/"},
		{"me@win:/C:/x", "linux", "me@win", "/C:/x"},
		{`me@web:back\slash`, "linux", "me@web", `back\slash`},
		{"./a:b", "linux", "", "./a:b"},
		{`C:\x`, "windows", "", `C:\x`},
		{`\\?\C:\x`, "windows", "", `\\?\C:\x`},
		{`corp\me@win:D:\x`, "windows", `corp\me@win`, "/D:/x"},
	} {
		if remote, path := splitOperand(test.operand, test.goos); remote != test.remote || path != test.path {
			t.Errorf("%+v: got %q and %q", test, remote, path)
		}
	}
}

// Records that users have must open in every later release.
func TestARecordOfVersionOneOpens(t *testing.T) {
	dir := state.Dir(t.TempDir())
	const stored = `{"version":1,"record":{"source":"s","size":9,"modified":"2026-01-02T03:04:05Z","draft":"d.partial","mode":420,"whole":5}}`
	if err := os.WriteFile(dir.Path("r"), []byte(stored), 0o600); err != nil {
		t.Fatal(err)
	}
	got, err := state.Load[record](dir, "r")
	if err != nil || got != (record{"s", 9, got.Modified, "d.partial", 0o644, 5}) || got.Modified.Year() != 2026 {
		t.Errorf("got %+v, %v", got, err)
	}
}
