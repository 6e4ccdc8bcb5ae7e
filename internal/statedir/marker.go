package statedir

import (
	"os"
	"time"
)

// A Marker remembers for a while that something happened.
type Marker struct {
	Dir  Dir
	Name string
	Life time.Duration
}

// Set records that it happened now. A failure to save is ignored, since it only
// causes repeated work.
func (m Marker) Set() { _ = Save(m.Dir, m.Name, time.Now()) }

// Unset forgets it. If that fails, the marker only lasts for its life.
func (m Marker) Unset() {
	if _, set := m.Get(); set {
		_ = os.Remove(m.Dir.Path(m.Name))
	}
}

// Get returns when it happened, if that was within the marker's life.
func (m Marker) Get() (time.Time, bool) {
	at, err := Load[time.Time](m.Dir, m.Name)
	age := time.Since(at)
	return at, err == nil && age >= 0 && age < m.Life
}
