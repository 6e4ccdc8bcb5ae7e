package bounded

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestReadFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if _, err := ReadFile(path, 1); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
	for limit, stated := range map[int64]string{1500: "1500 bytes", 64 << 10: "64 KiB", 2 << 20: "2 MiB"} {
		if err := os.WriteFile(path, make([]byte, limit), 0o600); err != nil {
			t.Fatal(err)
		}
		if content, err := ReadFile(path, limit); err != nil || int64(len(content)) != limit {
			t.Errorf("exactly %s: read %d bytes, %v", stated, len(content), err)
		}
		if err := os.Truncate(path, limit+1); err != nil {
			t.Fatal(err)
		}
		content, err := ReadFile(path, limit)
		if content != nil || !errors.Is(err, ErrTooLarge) || err.Error() != path+" is over the size limit of "+stated {
			t.Errorf("a byte over %s: read %d bytes, %v", stated, len(content), err)
		}
	}
}

func TestAnEndlessStreamIsRefused(t *testing.T) {
	content, err := ReadAll(rand.Reader, "the noise", 1<<10)
	if content != nil || !errors.Is(err, ErrTooLarge) || err.Error() != "the noise is over the size limit of 1 KiB" {
		t.Errorf("read %d bytes, %v", len(content), err)
	}
}

func TestTextIsTheSameHoweverAnEditorSavesIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "text")
	for saved, want := range map[string]string{
		"aé":                    "aé",
		"a\xe9":                 "a\xe9",
		"\ufeffaé":              "aé",
		"\xff\xfea\x00\xe9\x00": "aé",
		"\xfe\xff\x00a\x00\xe9": "aé",
		"":                      "",
	} {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadText(path, 100); err != nil || string(got) != want {
			t.Errorf("%q: got %q, %v", saved, got, err)
		}
	}
}
