package bounded

import "os"

// A TempFile is for data that does not fit in memory. It has no name where the system allows that,
// so that even a crash leaves nothing behind.
type TempFile struct {
	*os.File
	unlinked bool
}

// NewTempFile makes an empty file in the folder for temporary files.
func NewTempFile() (*TempFile, error) {
	file, err := os.CreateTemp("", "ssm-proxy-*")
	if err != nil {
		return nil, err
	}
	// Windows cannot remove a file that is open.
	return &TempFile{File: file, unlinked: os.Remove(file.Name()) == nil}, nil
}

// Discard closes and removes the file.
func (f *TempFile) Discard() {
	_ = f.Close()
	if !f.unlinked {
		_ = os.Remove(f.Name())
	}
}
