package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

// maxTarball is many times the size of the largest package.
const maxTarball = 64 << 20

var client = &http.Client{Timeout: 5 * time.Minute}

// pin is a source with its entry in the lock file.
type pin struct {
	source
	Version   string
	Integrity string
}

func readLock(sources []source) ([]pin, error) {
	text, err := os.ReadFile(lockFile)
	if err != nil {
		return nil, err
	}
	var lock struct{ Packages map[string]pin }
	if err := json.Unmarshal(text, &lock); err != nil {
		return nil, fmt.Errorf("%s: %w", lockFile, err)
	}
	var pins []pin
	for _, source := range sources {
		entry := lock.Packages["node_modules/"+source.name]
		if entry.Version == "" || !strings.HasPrefix(entry.Integrity, "sha512-") {
			return nil, fmt.Errorf("%s does not pin %s with a version and a SHA-512 hash", lockFile, source.name)
		}
		entry.source = source
		pins = append(pins, entry)
	}
	return pins, nil
}

// fetch returns the package's files and its licence. Nothing is unpacked before the hash has matched.
func (p pin) fetch(registry string) (map[string][]byte, error) {
	tarball, err := download(fmt.Sprintf("%s/%s/-/%s-%s.tgz",
		strings.TrimRight(registry, "/"), p.name, path.Base(p.name), p.Version))
	if err != nil {
		return nil, err
	}
	if got := integrity(tarball); got != p.Integrity {
		return nil, fmt.Errorf("the download's hash is %s, but %s pins %s", got, lockFile, p.Integrity)
	}
	return extract(tarball, append([]string{licenceFile}, p.files...))
}

func integrity(tarball []byte) string {
	sum := sha512.Sum512(tarball)
	return "sha512-" + base64.StdEncoding.EncodeToString(sum[:])
}

func download(address string) ([]byte, error) {
	request, err := http.NewRequest(http.MethodGet, address, nil)
	if err != nil {
		// The error would quote the address, which may hold a password.
		return nil, errors.New("npm_config_registry is not a URL")
	}
	// Otherwise Go would unzip a tarball that a mirror labels as encoded, and the hash would differ.
	request.Header.Set("Accept-Encoding", "identity")
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", request.URL.Redacted(), response.Status)
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, maxTarball))
}

// extract returns the named files, which lie below the tarball's one top folder.
func extract(tarball []byte, names []string) (map[string][]byte, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(tarball))
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if _, name, _ := strings.Cut(header.Name, "/"); slices.Contains(names, name) {
			if files[name], err = io.ReadAll(archive); err != nil {
				return nil, err
			}
		}
	}
	for _, name := range names {
		if len(files[name]) == 0 {
			return nil, fmt.Errorf("the package has no %s", name)
		}
	}
	return files, nil
}
