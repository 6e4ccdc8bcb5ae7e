package statedir

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

const (
	logName    = "ssm-proxy.log"
	maxLogSize = 128 << 10 // then it replaces the one older log

	// logLockTimeout is short, since a lost line of the log costs less than a slow login.
	logLockTimeout = 100 * time.Millisecond
)

// LogPath returns the path of the log of errors and warnings.
func (d Dir) LogPath() string { return d.Path(logName) }

// Log appends lines to the log, as far as the folder allows.
func (d Dir) Log(lines ...string) {
	if d.create() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), logLockTimeout)
	defer cancel()
	defer d.Lock(ctx, logName)()

	if info, err := os.Stat(d.LogPath()); err == nil && info.Size() >= maxLogSize {
		_ = os.Rename(d.LogPath(), d.LogPath()+".1")
	}
	file, err := os.OpenFile(d.LogPath(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return
	}
	var entry strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&entry, "%s [%d] %s\n", time.Now().Format(time.RFC3339), os.Getpid(), line)
	}
	_, _ = file.WriteString(entry.String())
	_ = file.Close()
}

// LastLogLines returns up to n lines from the end of the log.
func (d Dir) LastLogLines(n int) []string {
	if d == "" {
		return nil
	}
	file, err := os.Open(d.LogPath())
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	_, _ = file.Seek(-maxLogSize, io.SeekEnd) // A shorter log is read from its start.
	content, _ := io.ReadAll(io.LimitReader(file, maxLogSize))
	lines := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' })
	return lines[max(0, len(lines)-n):]
}
