package history

import (
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
)

func TestChangesSinceBeginWithTheLastGoodOneBefore(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s site) {
		start, keys := time.Now(), map[string]string{}
		for _, digest := range []string{"a", "b", "c", "d"} {
			key, err := KeepChange(s.reader, Change{Replica: "one", Digest: digest}, "")
			must(t, err)
			keys[digest] = key
			time.Sleep(time.Hour)
		}
		must(t, s.reader.Upload(t.Context()))
		want := func(after time.Duration, want string, isFault bool) {
			t.Helper()
			changes, err := ChangesSince(t.Context(), s.reader, start.Add(after))
			got := ""
			for _, change := range changes {
				got += change.Digest
			}
			if got != want || signed.IsFault(err) != isFault {
				t.Errorf("after %v: got %q and %v, want %q", after, got, err, want)
			}
		}
		want(0, "abcd", false)
		want(2*time.Hour, "bcd", false)
		want(9*time.Hour, "d", false)
		must(t, s.Put(t.Context(), keys["b"], strings.NewReader(`{"version":1,"digest":"x"}`)))
		want(2*time.Hour, "acd", true)
	})
}
