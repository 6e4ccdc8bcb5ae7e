package ssm

import (
	"cmp"
	"os"
	"strconv"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

const (
	smallFrames = 1024
	largeFrames = 16384

	// markLife is how soon a second setback must follow the first, and how long uploads then stay slow.
	markLife = time.Hour
	// oneFault is how far apart the sessions that one fault hits may notice it.
	oneFault = 30 * time.Second
)

// A setback is a sign that the service objects to large frames. One proves nothing, since a reboot
// or a lost connection looks the same.
type setback string

const (
	framesRefused setback = "AWS refused large frames"
	uploadsEnded  setback = "sessions ended during fast uploads"
)

// mark is the stored record of the latest setback.
type mark struct {
	Cause    setback   `json:"cause"`
	At       time.Time `json:"at"`
	Repeated bool      `json:"repeated"`
}

// markFile holds the mark of one user, endpoint and frame size.
type markFile struct {
	dir  statedir.Dir
	name string
}

func (t Transport) markFile(region string) markFile {
	size := strconv.Itoa(cmp.Or(t.Settings.FrameSize, largeFrames))
	return markFile{t.State.Sub("upload-setbacks"), statedir.Name(t.User, region, t.Settings.MessagesEndpoint, size)}
}

func (f markFile) load() (mark, bool) {
	latest, err := statedir.Load[mark](f.dir, f.name)
	age := time.Since(latest.At)
	return latest, err == nil && age >= 0 && age < markLife
}

// record notes a setback of a session that began at the given time.
func (f markFile) record(cause setback, began time.Time) {
	earlier, found := f.load()
	if found && (earlier.Repeated || !earlier.At.Before(began) && time.Since(earlier.At) <= oneFault) {
		return
	}
	// A mark that cannot be saved costs only another setback.
	_ = statedir.Save(f.dir, f.name, mark{Cause: cause, At: time.Now(), Repeated: found && earlier.Cause == cause})
	f.dir.Sweep(markLife)
}

// A SlowDown keeps uploads to an endpoint in small frames for a while.
type SlowDown struct {
	Cause string
	Until time.Time
	File  string // removing it ends the slow-down
}

// SlowDown returns what is in force in a region, if anything.
func (t Transport) SlowDown(region string) (SlowDown, bool) {
	file := t.markFile(region)
	latest, found := file.load()
	return SlowDown{string(latest.Cause), latest.At.Add(markLife), file.dir.Path(file.name)}, found && latest.Repeated
}

// rememberFrameSize keeps a stream to small frames during a [SlowDown], and records the events that lead to one.
func (t Transport) rememberFrameSize(region string, config *datachannel.Config) {
	if _, slow := t.SlowDown(region); slow {
		config.FrameSize = smallFrames
	}
	file, began := t.markFile(region), time.Now()
	config.OnFrameEvent = func(event datachannel.FrameEvent) {
		switch event {
		case datachannel.ProbeRefused:
			file.record(framesRefused, began)
		case datachannel.FastUploadEnded:
			file.record(uploadsEnded, began)
		case datachannel.ProbeAccepted:
			if latest, found := file.load(); found && latest.Cause == framesRefused {
				_ = os.Remove(file.dir.Path(file.name)) // Otherwise it expires.
			}
		}
	}
}
