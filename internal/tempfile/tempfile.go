// Package tempfile makes private files for data that does not fit in memory.
package tempfile

import "os"

// A File has no name where the system allows that, so that even a crash leaves nothing behind.
type File struct {
	*os.File
	unlinked bool
}

// New makes an empty file in the folder for temporary files.
func New() (*File, error) {
	file, err := os.CreateTemp("", "ssm-proxy-*")
	if err != nil {
		return nil, err
	}
	// Windows cannot remove a file that is open.
	return &File{File: file, unlinked: os.Remove(file.Name()) == nil}, nil
}

// Discard closes and removes the file.
func (f *File) Discard() {
	_ = f.Close()
	if !f.unlinked {
		_ = os.Remove(f.Name())
	}
}
