package statedir

import (
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAMarkerExpires(t *testing.T) {
	marker := Marker{Dir: Dir(t.TempDir()), Name: "m", Life: 24 * time.Hour}
	synctest.Test(t, func(t *testing.T) {
		marker.Set()
		time.Sleep(marker.Life - time.Second)
		if _, ok := marker.Get(); !ok {
			t.Error("forgotten too soon")
		}
		time.Sleep(time.Second)
		if _, ok := marker.Get(); ok {
			t.Error("remembered too long")
		}
	})
}

func TestLoadReadsItsOwnVersionOnly(t *testing.T) {
	dir := Dir(t.TempDir())
	for content, ok := range map[string]bool{
		`{"version":1,"record":"x"}`: true,
		`{"version":2,"record":"x"}`: false,
		`{"ver`:                      false,
	} {
		if err := os.WriteFile(dir.Path("r"), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := Load[string](dir, "r"); (err == nil) != ok || (got == "x") != ok {
			t.Errorf("%s: %q, %v", content, got, err)
		}
	}
}

func TestTheLogStaysSmall(t *testing.T) {
	dir := Dir(t.TempDir())
	for range 100 {
		dir.Log(strings.Repeat("x", 10<<10))
	}
	for _, path := range []string{dir.LogPath(), dir.LogPath() + ".1"} {
		if info, err := os.Stat(path); err != nil || info.Size() > maxLogSize+11<<10 {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
}
