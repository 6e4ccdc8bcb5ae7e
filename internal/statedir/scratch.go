package statedir

import (
	"fmt"
	"os"
	"path/filepath"
)

// Scratch returns a private folder for short-lived records that the state folder cannot
// take. It is the empty Dir if the folder is not there, or if someone else has made it.
func Scratch(create bool) Dir {
	base := os.Getenv("XDG_RUNTIME_DIR")
	if !filepath.IsAbs(base) {
		base = os.TempDir()
	}
	path := filepath.Join(base, fmt.Sprintf("ssm-proxy-%d", os.Getuid()))
	if create {
		_ = os.Mkdir(path, 0o700)
	}
	if info, err := os.Lstat(path); err != nil || !info.IsDir() || !isPrivate(info) {
		return ""
	}
	return Dir(path)
}
