// Package compat holds the programs and the public packages to what the releases
// offered and wrote. testdata/README.md says how that was recorded.
package compat

import (
	"compress/gzip"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// rigPlaceholder stands for the rig's folder in the recorded files.
const rigPlaceholder = "@RIG@"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eachFile calls visit with the relative name of every file under root.
func eachFile(t testing.TB, root string, visit func(name string)) {
	t.Helper()
	must(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			visit(name)
		}
		return err
	}))
}

// restore copies a folder of testdata to a folder of the rig.
func restore(r *rig.Rig, recorded, folder string) {
	r.T.Helper()
	root := filepath.Join("testdata", recorded)
	eachFile(r.T, root, func(name string) {
		content := readRecorded(r.T, filepath.Join(root, name))
		content = strings.ReplaceAll(content, rigPlaceholder, r.Dir)
		rig.WriteFile(r.T, filepath.Join(folder, strings.TrimSuffix(name, ".gz")), content)
	})
}

func readRecorded(t testing.TB, path string) string {
	t.Helper()
	content := rig.ReadFile(t, path)
	if filepath.Ext(path) != ".gz" {
		return content
	}
	reader, err := gzip.NewReader(strings.NewReader(content))
	must(t, err)
	plain, err := io.ReadAll(reader)
	must(t, err)
	return string(plain)
}

func recordedLines(t testing.TB, name string) []string {
	t.Helper()
	return strings.Split(strings.TrimSpace(rig.ReadFile(t, "testdata/"+name)), "\n")
}
