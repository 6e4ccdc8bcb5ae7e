package recording

import (
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
)

// A reserve denies the last free space of a disk to the users who record the most, so that no one user can
// fill it and lock the others out. A nil reserve denies nothing.
type reserve struct {
	dir      string
	settings func() config.Recordings

	mu       sync.Mutex // guards the rest
	day      time.Time
	recorded map[string]int64 // by user, on that day
}

// take counts bytes that a user is about to record, unless they would come out of the reserve.
func (r *reserve) take(user string, size int) error {
	if r == nil {
		return nil
	}
	settings := r.settings()
	if r.add(user, size) <= int64(settings.MaxSize) {
		return nil
	}
	if free, known := freeSpace(r.dir); known && free < uint64(settings.KeepFree) {
		return ErrDiskLow
	}
	return nil
}

func (r *reserve) add(user string, size int) (total int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if today := time.Now().Truncate(24 * time.Hour); !today.Equal(r.day) {
		r.day = today
		r.recorded = map[string]int64{}
	}
	r.recorded[user] += int64(size)
	return r.recorded[user]
}
