package config

import "github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"

// Recordings are the settings for all recordings.
type Recordings struct {
	// MaxSize is the largest cast, before compression.
	MaxSize value.Bytes `yaml:"max_size"`
	// WhenFull is `end-terminals` to let a command with no terminal go on unrecorded, which anyone can bring about.
	WhenFull string `yaml:"when_full"`
	// Notice is `terminals` to spare commands with no terminal the notice on stderr.
	Notice string `yaml:"notice"`
	// KeepDays deletes recordings, older ones too, this many days after their last write. Without it they stay.
	KeepDays value.Number `yaml:"keep_days"`

	// Compress compresses new recordings in `state_dir`. In S3 they always are.
	Compress bool `yaml:"compress"`
	// KeepFree is the free disk below which, without S3, anyone who has recorded over `max_size` today is refused.
	KeepFree value.Bytes `yaml:"keep_free"`

	// Spool and SpoolPerUser are what may wait on a replica's disk for the store.
	Spool        value.Bytes `yaml:"spool"`
	SpoolPerUser value.Bytes `yaml:"spool_per_user"`
}

// The values of when_full and of notice.
const (
	endTerminals = "end-terminals"
	endAll       = "end-all"

	noticeAlways    = "always"
	noticeTerminals = "terminals"
)

const maxKeepDays = 36500

func defaultRecordings() Recordings {
	return Recordings{
		MaxSize:      256 << 20,
		WhenFull:     endAll,
		Notice:       noticeAlways,
		KeepFree:     1 << 30,
		Spool:        1 << 30,
		SpoolPerUser: 128 << 20,
	}
}

func (r Recordings) validate(at place) error {
	switch {
	case r.MaxSize == 0:
		return at.key("max_size").errorf("max_size is at least 1MiB")
	case r.WhenFull != endTerminals && r.WhenFull != endAll:
		return at.key("when_full").errorf("when_full is %s or %s", endTerminals, endAll)
	case r.Notice != noticeAlways && r.Notice != noticeTerminals:
		return at.key("notice").errorf("notice is %s or %s", noticeAlways, noticeTerminals)
	case r.KeepDays > maxKeepDays:
		return at.key("keep_days").errorf("keep_days is at most %d; leave it out to keep recordings for good", maxKeepDays)
	case r.SpoolPerUser == 0 || r.SpoolPerUser > r.Spool:
		return at.key("spool_per_user").errorf("spool_per_user, which is %dMiB, must be from 1MiB to spool, which is %dMiB",
			r.SpoolPerUser>>20, r.Spool>>20)
	}
	return nil
}

// MayOutrun reports whether a session goes on, unrecorded, once its recording is full.
func (r Recordings) MayOutrun(hasTerminal bool) bool {
	return !hasTerminal && r.WhenFull == endTerminals
}

// Announces reports whether a session is told that it is recorded.
func (r Recordings) Announces(hasTerminal bool) bool { return hasTerminal || r.Notice == noticeAlways }
