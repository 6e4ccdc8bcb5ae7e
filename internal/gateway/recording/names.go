package recording

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
)

// Prefix is where the store has recordings, in two forms:
//
//	recordings/DATE/ID.cast             a whole cast
//	recordings/ID/000001.cast.gz        the parts of one, which make the cast when they are joined
//	recordings/ID/000002-last.cast.gz
const Prefix = "recordings/"

// wholePrefix lists the whole casts, and no parts: a date starts with "20", and an id has no 0.
const wholePrefix = Prefix + "20"

// idAlphabet has the characters of a connection's id.
const idAlphabet = "234567abcdefghijklmnopqrstuvwxyz"

const idPattern = `[` + idAlphabet + `]{16}-\d{1,10}`

var (
	wholeKey    = regexp.MustCompile(`^` + Prefix + `\d{4}-\d\d-\d\d/(` + idPattern + `)\.cast$`)
	partKey     = regexp.MustCompile(`^` + Prefix + `(` + idPattern + `)/(\d{6,9})(-last)?\.cast\.gz$`)
	spooledName = regexp.MustCompile(`^(` + idPattern + `)\.(\d{6,9})(-last)?\.([0-9a-f]+)\.cast$`)
)

// ID returns the id of a channel's recording.
func ID(connectionID string, channel int) string { return fmt.Sprintf("%s-%d", connectionID, channel) }

// WholeID returns the id of the whole cast that has a key, or nothing if the key is another's.
func WholeID(key string) string {
	if match := wholeKey.FindStringSubmatch(key); match != nil {
		return match[1]
	}
	return ""
}

// idOf returns the recording that a key is a piece of, or nothing.
func idOf(key string) string {
	if p, ok := parsePartKey(key); ok {
		return p.id
	}
	return WholeID(key)
}

// Mark returns the mark of a recording from before signing. It may still grow, or be compressed by a migration.
func Mark(id string) signed.Mark { return signed.MarkOf(Prefix+id, nil) }

// A part is a stretch of a cast.
type part struct {
	id     string
	number int // from 1
	last   bool
}

func partFrom(match []string) part {
	number, _ := strconv.Atoi(match[2]) // The patterns allow only digits.
	return part{id: match[1], number: number, last: match[3] != ""}
}

func parsePartKey(key string) (part, bool) {
	match := partKey.FindStringSubmatch(key)
	if match == nil {
		return part{}, false
	}
	return partFrom(match), true
}

func (p part) position() string {
	if p.last {
		return fmt.Sprintf("%06d-last", p.number)
	}
	return fmt.Sprintf("%06d", p.number)
}

func (p part) key() string { return Prefix + p.id + "/" + p.position() + ".cast.gz" }

// A spooledPart is a part on the replica's disk. Its name has all that is needed after a crash.
type spooledPart struct {
	part
	owner string // a digest of the user's name
	size  int64
}

func parseSpooledName(name string) (spooledPart, bool) {
	match := spooledName.FindStringSubmatch(name)
	if match == nil {
		return spooledPart{}, false
	}
	return spooledPart{part: partFrom(match), owner: match[4]}, true
}

func (p spooledPart) name() string { return p.id + "." + p.position() + "." + p.owner + ".cast" }
