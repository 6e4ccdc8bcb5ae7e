package process

import (
	"os"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// recordLife outlasts the two minutes that sshd allows a login.
const recordLife = 3 * time.Minute

// A Record passes a value between the commands that one ssh runs. The string names its folder in the state folder.
// If that cannot be written, it goes to the scratch folder.
type Record[T any] string

func (r Record[T]) name() string { return string(r) + "-" + callerKey() }

func (r Record[T]) dirs() []statedir.Dir {
	return []statedir.Dir{statedir.Default().Sub(string(r)), statedir.Scratch(false)}
}

// Save replaces the value. If neither folder takes it, the error is the state folder's.
func (r Record[T]) Save(value T) error {
	err := statedir.Save(r.dirs()[0], r.name(), value)
	if err != nil && statedir.Save(statedir.Scratch(true), r.name(), value) == nil {
		return nil
	}
	return err
}

// Load returns the value that was saved for the ssh that runs us.
func (r Record[T]) Load() (value T, found bool) {
	for _, dir := range r.dirs() {
		// The age matters where the system hides a process's start time.
		if info, err := os.Stat(dir.Path(r.name())); err == nil && time.Since(info.ModTime()).Abs() <= recordLife {
			value, err := statedir.Load[T](dir, r.name())
			return value, err == nil
		}
	}
	return value, false
}

// Remove deletes the value, and those that killed processes have left.
func (r Record[T]) Remove() {
	for _, dir := range r.dirs() {
		if dir != "" {
			_ = os.Remove(dir.Path(r.name()))
			dir.Sweep(recordLife)
		}
	}
}
