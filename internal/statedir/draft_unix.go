//go:build unix

package statedir

import "os"

// createDraft makes a private file with a new name.
func createDraft(dir string) (*os.File, error) { return os.CreateTemp(dir, draftPrefix+"*") }

// Rename is [os.Rename], which here does not mind who has the files open.
func Rename(from, to string) error { return os.Rename(from, to) }
