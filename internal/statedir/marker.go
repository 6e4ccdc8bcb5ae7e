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

// Set records that it happened now. A marker that cannot be saved costs only a
// repeat of whatever it would have spared.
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
