package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// registry serves packages on loopback, and pins them in the lock file of an empty checkout.
type registry struct {
	t        *testing.T
	tarballs sync.Map
	requests atomic.Int64
	pins     map[string]pin
}

func newRegistry(t *testing.T) *registry {
	t.Chdir(t.TempDir())
	must(t, os.MkdirAll(filepath.Dir(lockFile), 0o700))
	r := &registry{t: t, pins: map[string]pin{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.requests.Add(1)
		if tarball, ok := r.tarballs.Load(request.URL.Path); ok {
			_, _ = w.Write(tarball.([]byte))
		} else {
			http.NotFound(w, request)
		}
	}))
	t.Cleanup(server.Close)
	t.Setenv("npm_config_registry", strings.Replace(server.URL, "//", "//me:secret@", 1)+"/npm/")
	for _, source := range libraries.sources {
		r.publish(source.name, "1.0.0", append([]string{"LICENSE", "README.md"}, source.files...)...)
	}
	return r
}

// publish serves and pins a package, and returns its path. Each file holds its own name and the package's.
func (r *registry) publish(name, version string, files ...string) string {
	var tarball bytes.Buffer
	zipped := gzip.NewWriter(&tarball)
	archive := tar.NewWriter(zipped)
	for _, file := range files {
		content := file + " of " + name + " " + version + "\n"
		must(r.t, archive.WriteHeader(&tar.Header{Name: "package/" + file, Size: int64(len(content))}))
		_, err := archive.Write([]byte(content))
		must(r.t, err)
	}
	must(r.t, archive.Close())
	must(r.t, zipped.Close())
	address := "/npm/" + name + "/-/" + path.Base(name) + "-" + version + ".tgz"
	r.tarballs.Store(address, tarball.Bytes())
	r.pins["node_modules/"+name] = pin{Version: version, Integrity: integrity(tarball.Bytes())}
	lock, err := json.Marshal(map[string]any{"packages": r.pins})
	must(r.t, err)
	must(r.t, os.WriteFile(lockFile, lock, 0o600))
	return address
}

// written returns every file in and beside the libraries' folder.
func written(t *testing.T) map[string]string {
	t.Helper()
	files, static := map[string]string{}, os.DirFS(filepath.Dir(libraries.path))
	must(t, fs.WalkDir(static, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(static, name)
		files[name] = string(content)
		return err
	}))
	return files
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestItWritesTheLibrariesOnceAndThenNeedsNoNetwork(t *testing.T) {
	r := newRegistry(t)
	must(t, run("yes", false))
	files := written(t)
	want := strings.Fields("npm/NOTICES.txt npm/addon-fit.js npm/asciinema-player.css npm/asciinema-player.min.js " +
		"npm/xterm.css npm/xterm.js")
	if got := slices.Sorted(maps.Keys(files)); !slices.Equal(got, want) {
		t.Errorf("wrote %q", got)
	}
	contains(t, files["npm/xterm.css"], "css/xterm.css of @xterm/xterm 1.0.0\n")
	for _, name := range []string{"@xterm/xterm", "@xterm/addon-fit", "asciinema-player", "solid-js"} {
		contains(t, files["npm/NOTICES.txt"], "======== "+name+" 1.0.0: LICENSE\n\nLICENSE of "+name)
	}

	r.requests.Store(0)
	must(t, run("yes", false))
	if n := r.requests.Load(); n != 0 {
		t.Errorf("made %d requests for a folder that was up to date", n)
	}

	r.publish("@xterm/addon-fit", "2.0.0", "LICENSE", "lib/addon-fit.js")
	must(t, run("yes", false))
	contains(t, written(t)["npm/addon-fit.js"], "2.0.0")
}

func TestItMendsAFolderThatWasChanged(t *testing.T) {
	newRegistry(t)
	must(t, run("yes", false))
	want := written(t)
	for _, name := range []string{"xterm.js", "NOTICES.txt", "stray.js"} {
		file := filepath.Join(libraries.path, name)
		must(t, os.WriteFile(file, []byte("changed"+want["npm/"+name]), 0o600))
		must(t, run("yes", false))
		if !maps.Equal(written(t), want) {
			t.Errorf("a change to %s stayed", name)
		}
	}
	must(t, os.Remove(filepath.Join(libraries.path, "xterm.css")))
	must(t, run("yes", false))
	if !maps.Equal(written(t), want) {
		t.Error("a deleted file stayed away")
	}
}

func TestAFailureChangesNothingAndNamesTheWayRound(t *testing.T) {
	for message, spoil := range map[string]func(*registry){
		"solid-js 2.0.0: the download's hash is sha512-": func(r *registry) {
			r.tarballs.Store(r.publish("solid-js", "2.0.0", "LICENSE"), []byte("something else"))
		},
		"answered 404 Not Found": func(r *registry) { r.tarballs.Delete(r.publish("solid-js", "2.0.0", "LICENSE")) },
		"has no css/xterm.css":   func(r *registry) { r.publish("@xterm/xterm", "2.0.0", "LICENSE", "lib/xterm.js") },
		"has no LICENSE":         func(r *registry) { r.publish("solid-js", "2.0.0") },
		"does not pin solid-js":  func(r *registry) { r.publish("solid-js", "") },
	} {
		t.Run(message, func(t *testing.T) {
			r := newRegistry(t)
			must(t, run("yes", false))
			before := written(t)
			spoil(r)
			err := run("yes", false)
			if err == nil || strings.Contains(err.Error(), "secret") {
				t.Fatalf("got %v, want an error without the registry's password", err)
			}
			contains(t, err.Error(), message, "make build WEB=no")
			if !maps.Equal(written(t), before) {
				t.Error("the folder changed")
			}
		})
	}
}

func TestABuildWithoutTheLibrariesEmbedsNoneFromAnEarlierOne(t *testing.T) {
	r := newRegistry(t)
	must(t, run("yes", false))
	r.requests.Store(0)
	for range 2 {
		must(t, run("no", false))
	}
	if files, n := written(t), r.requests.Load(); len(files) != 0 || n != 0 {
		t.Errorf("left %d files, and made %d requests", len(files), n)
	}
	if run("off", false) == nil {
		t.Error("WEB=off was accepted")
	}
}
