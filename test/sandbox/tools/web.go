package tools

import (
	"path/filepath"
	"testing"
)

// WebLibraries is the folder, from the repository's root, in which `make web` puts the console's libraries.
const WebLibraries = "internal/gateway/web/static/npm"

// NeedWebLibraries returns that folder's absolute path. If they were not fetched, it ends the test as Lack does.
func NeedWebLibraries(t testing.TB) string {
	t.Helper()
	path := filepath.Join(moduleRoot(), WebLibraries)
	if !exists(path) {
		Lack(t, "the web console's libraries are missing: run `make web`")
	}
	return path
}
