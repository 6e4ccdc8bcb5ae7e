// Package bounded reads a file or a stream whole, up to a limit.
package bounded

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrTooLarge is wrapped by the error for input that is over its limit.
var ErrTooLarge = errors.New("over the size limit")

// ReadFile is os.ReadFile for a file of at most limit bytes, which may be a pipe or a device.
func ReadFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > limit {
		return nil, tooLarge(path, limit)
	}
	return ReadAll(file, path, limit)
}

// ReadText is ReadFile for text. It returns UTF-8, and heeds the byte-order marks that Notepad and PowerShell write.
func ReadText(path string, limit int64) ([]byte, error) {
	content, err := ReadFile(path, limit)
	if err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return text, err
}

// ReadAll is io.ReadAll for a stream of at most limit bytes. Its error calls a longer one by name.
func ReadAll(from io.Reader, name string, limit int64) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(from, limit+1))
	if int64(len(content)) > limit {
		return nil, tooLarge(name, limit)
	}
	return content, err
}

// CheckSize is for input whose size is known before it is read, or that is not read whole.
func CheckSize(name string, size, limit int64) error {
	if size > limit {
		return tooLarge(name, limit)
	}
	return nil
}

func tooLarge(name string, limit int64) error {
	unit := "bytes"
	for _, larger := range []string{"KiB", "MiB"} {
		if limit < 1024 || limit%1024 != 0 {
			break
		}
		limit, unit = limit/1024, larger
	}
	return fmt.Errorf("%s is %w of %d %s", name, ErrTooLarge, limit, unit)
}
