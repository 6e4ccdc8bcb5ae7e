package audit

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// WithRotated returns those that exist of a log and of the files that logrotate makes of it, such as
// audit.jsonl.1 and audit.jsonl-20300131.gz.
func WithRotated(path string) ([]string, error) {
	entries, err := os.ReadDir(filepath.Dir(path))
	var paths []string
	for _, entry := range entries {
		suffix, ok := strings.CutPrefix(entry.Name(), filepath.Base(path))
		if ok && strings.Trim(strings.TrimSuffix(suffix, ".gz"), "0123456789.-_") == "" {
			paths = append(paths, filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
	return paths, err
}

var errEnough = errors.New("enough")

// InOrder sorts files by the times of their first events. A pipe can be read only once, and comes last.
func InOrder(paths []string) []string {
	began := map[string]time.Time{}
	for _, path := range paths {
		began[path] = time.Now().AddDate(100, 0, 0)
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			continue
		}
		_ = eachLine(path, func(line []byte) error {
			var event Event
			if json.Unmarshal(line, &event) != nil || event.Kind == "" {
				return nil
			}
			// On a coarse clock, several files can begin at one time.
			began[path] = event.Time.Add(time.Duration(event.Sequence))
			return errEnough
		})
	}
	sorted := slices.Compact(slices.Sorted(slices.Values(paths)))
	slices.SortStableFunc(sorted, func(a, b string) int { return began[a].Compare(began[b]) })
	return sorted
}

// eachLine reads a file, through gzip if its name ends in .gz. The lines lack their ends.
func eachLine(path string, visit func(line []byte) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	var content io.Reader = file
	if strings.HasSuffix(path, ".gz") {
		if content, err = gzip.NewReader(file); err != nil {
			return fmt.Errorf("cannot read %s: %w", path, err)
		}
	}
	lines := bufio.NewScanner(transform.NewReader(content, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		if err := visit(bytes.TrimSpace(lines.Bytes())); err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("cannot read all of %s: %w", path, err)
	}
	return nil
}
