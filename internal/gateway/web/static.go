package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"sync"
	"time"
)

// static/npm is not in the repository. `make build` fetches it.
//
//go:embed static
var staticFiles embed.FS

type staticFile struct {
	content []byte
	tag     string
}

var static = sync.OnceValue(func() map[string]staticFile {
	files := map[string]staticFile{}
	_ = fs.WalkDir(staticFiles, "static", func(path string, _ fs.DirEntry, _ error) error {
		if content, err := staticFiles.ReadFile(path); err == nil {
			files["/"+path] = staticFile{content, fmt.Sprintf(`"%.8x"`, sha256.Sum256(content))}
		}
		return nil
	})
	return files
})

// hasScreens reports whether this build has the terminal and the player.
func hasScreens() bool { return static()["/static/npm/xterm.js"].content != nil }

func serveStatic(v *visit) error {
	file, ok := static()[v.r.URL.Path]
	if !ok {
		return errNoPage
	}
	v.w.Header().Set("Cache-Control", "no-cache")
	v.w.Header().Set("ETag", file.tag)
	if contentType := contentTypes[path.Ext(v.r.URL.Path)]; contentType != "" {
		v.w.Header().Set("Content-Type", contentType)
	}
	v.r.Header.Del("Range")
	http.ServeContent(v.w, v.r, "", time.Time{}, bytes.NewReader(file.content))
	return nil
}

// contentTypes do not depend on the system's table.
var contentTypes = map[string]string{
	".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml",
}
