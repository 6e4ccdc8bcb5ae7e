package statedir

import (
	"errors"
	"os"
	"path/filepath"
)

const draftPrefix = ".draft-"

// WriteOptions vary [WriteFile]. The zero value replaces a file with a private one.
type WriteOptions struct {
	// Durable waits until the file is on disk, for what cannot be made again after a crash.
	Durable bool
	// Exclusive leaves a file that exists as it is, and fails with [os.ErrExist].
	Exclusive bool
	// Prepare sets the draft's mode or owner before it gets its name.
	Prepare func(draft *os.File) error
}

// WriteFile writes a file so that no reader ever sees a part of it.
func WriteFile(path string, content []byte, options WriteOptions) error {
	dir := filepath.Dir(path)
	draft, err := createDraft(dir)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	if err := errors.Join(fill(draft, content, options), draft.Close()); err != nil {
		return err
	}

	publish := Rename
	if options.Exclusive {
		publish = os.Link
	}
	if err := publish(draft.Name(), path); err != nil {
		return err
	}
	if options.Durable {
		syncDir(dir)
	}
	return nil
}

// CheckWritable makes a private folder if there is none, and fails if [WriteFile] could not write in it.
func CheckWritable(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return Probe(dir)
}

// probeSize is more than a file system keeps in an inode, so that a probe needs free blocks.
const probeSize = 64 << 10

// Probe writes and removes a file in a folder that exists. It fails on a full disk too.
func Probe(dir string) error {
	trial, err := createDraft(dir)
	if err != nil {
		return err
	}
	_, err = trial.Write(make([]byte, probeSize))
	return errors.Join(err, trial.Close(), os.Remove(trial.Name()))
}

func fill(draft *os.File, content []byte, options WriteOptions) error {
	if _, err := draft.Write(content); err != nil {
		return err
	}
	if options.Prepare != nil {
		if err := options.Prepare(draft); err != nil {
			return err
		}
	}
	if options.Durable {
		return draft.Sync()
	}
	return nil
}

// syncDir puts a folder's names on disk, on the systems that can.
func syncDir(dir string) {
	if folder, err := os.Open(dir); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}
