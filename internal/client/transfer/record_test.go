package transfer

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

func TestARecordOfVersionOneOpens(t *testing.T) {
	dir := statedir.Dir(t.TempDir())
	const stored = `{"version":1,"record":{"source":"s","size":9,` +
		`"modified":"2026-01-02T03:04:05Z","draft":"d.partial","mode":420,"whole":5}}`
	if err := os.WriteFile(dir.Path("r"), []byte(stored), 0o600); err != nil {
		t.Fatal(err)
	}
	got, err := statedir.Load[record](dir, "r")
	if err != nil || got != (record{"s", 9, got.Modified, "d.partial", 0o644, 5, 0, 0}) || got.Modified.Year() != 2026 {
		t.Errorf("got %+v, %v", got, err)
	}
}

// oneFile is a step whose file of 3 bytes has been copied.
func oneFile(t *testing.T, modified time.Time) *plan.Step {
	path := filepath.Join(t.TempDir(), "a")
	must(t, os.WriteFile(path, []byte("abc"), 0o600), os.Chtimes(path, modified, modified))
	info, err := local{}.Stat(path)
	must(t, err)
	return &plan.Step{From: "tree/a", To: path, Info: info, Existing: &info}
}

func TestAVersion1JournalOpens(t *testing.T) {
	dir := statedir.Dir(t.TempDir())
	const header = `{"version":1,"record":{"made_destination":true,"suffix":"s"}}`
	const list = "b7196db9beae3c8b6f056b880bc251c0 3@1000000000000000000\n0f3a"
	must(t, os.WriteFile(dir.Path("j.json"), []byte(header), 0o600))
	must(t, os.WriteFile(dir.Path("j.finished"), []byte(list), 0o600))
	j := openJournal(dir, "j")
	defer j.close(false)
	if j.earlier != (journalHeader{MadeDestination: true, Suffix: "s"}) || !j.holds(oneFile(t, time.Unix(1e9, 0))) {
		t.Errorf("got %+v", j.earlier)
	}
}

func TestAFileThatHasJustChangedIsNotTakenForFinished(t *testing.T) {
	for age, want := range map[time.Duration]bool{0: false, -time.Hour: false, time.Minute: true} {
		dir := statedir.Dir(t.TempDir())
		first := openJournal(dir, "j")
		step := oneFile(t, time.Now().Add(-age))
		first.begin(false)
		first.note(local{}, step, step.Info)
		first.close(false)
		second := openJournal(dir, "j")
		if got := second.holds(step); got != want {
			t.Errorf("%v old: %v", age, got)
		}
		second.close(false)
	}
}
