package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
)

const (
	licenceFile = "LICENSE"
	noticesFile = "NOTICES.txt"
	// sealPrefix starts the last line of the notices, which scripts/notices.sh leaves out.
	sealPrefix = "\nSHA-256 of this folder and its packages: "
)

// source names the files to take from one package. They keep their base names.
type source struct {
	name  string
	files []string
}

// folder holds some packages' files and their licences, and nothing else.
type folder struct {
	path    string
	sources []source
}

// update makes the folder match the lock file. It uses the network only if it does not yet.
func (f folder) update(registry string) error {
	pins, err := readLock(f.sources)
	if err != nil {
		return err
	}
	if f.matches(pins) {
		return nil
	}
	files := map[string][]byte{}
	var notices []byte
	for _, pin := range pins {
		fmt.Fprintln(os.Stderr, "webassets: fetching", pin.name, pin.Version)
		contents, err := pin.fetch(registry)
		if err != nil {
			return fmt.Errorf("%s %s: %w", pin.name, pin.Version, err)
		}
		for _, file := range pin.files {
			files[path.Base(file)] = contents[file]
		}
		notices = fmt.Appendf(notices, "\n======== %s %s: %s\n\n%s",
			pin.name, pin.Version, licenceFile, contents[licenceFile])
	}
	files[noticesFile] = notices
	files[noticesFile] = slices.Concat(notices, []byte(sealPrefix), seal(pins, files))
	// Another build of this checkout may have got there first.
	if err := f.replace(files); err != nil && !f.matches(pins) {
		return err
	}
	return nil
}

// seal sums up the files and where they came from, so that a change to either shows.
func seal(pins []pin, files map[string][]byte) []byte {
	hash := sha256.New()
	for _, pin := range pins {
		hash.Write(fmt.Appendln(nil, pin.name, pin.Version, pin.Integrity, pin.files))
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		hash.Write(fmt.Appendf(nil, "%q %x\n", name, sha256.Sum256(files[name])))
	}
	return fmt.Appendf(nil, "%x\n", hash.Sum(nil))
}

// matches reports whether the folder is as update wrote it for these pins.
func (f folder) matches(pins []pin) bool {
	entries, err := os.ReadDir(f.path)
	if err != nil {
		return false
	}
	files := map[string][]byte{}
	for _, entry := range entries {
		if files[entry.Name()], err = os.ReadFile(filepath.Join(f.path, entry.Name())); err != nil {
			return false
		}
	}
	var written []byte
	files[noticesFile], written, _ = bytes.Cut(files[noticesFile], []byte(sealPrefix))
	return bytes.Equal(written, seal(pins, files))
}

// replace puts the files in the folder's place, or removes it if there are none. The folder appears and goes
// by renaming, from and to a name that go:embed passes over, so a build never sees a part of it.
func (f folder) replace(files map[string][]byte) (err error) {
	parent := filepath.Dir(f.path)
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return err
	}
	work, err := os.MkdirTemp(parent, "."+filepath.Base(f.path)+"-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()

	fresh := filepath.Join(work, "new")
	if err := os.Mkdir(fresh, 0o755); err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(fresh, name), content, 0o644); err != nil {
			return err
		}
	}
	if err := os.Rename(f.path, filepath.Join(work, "old")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(files) == 0 {
		return nil
	}
	return os.Rename(fresh, f.path)
}
