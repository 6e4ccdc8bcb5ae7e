// Package verify checks the store and the audit log with public keys alone. A signature shows that a record was not
// edited or moved. That none was removed is shown by the other records that name it.
package verify

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// Options say what to check.
type Options struct {
	// Logs are the files of audit logs, in any order. With none, only the store is checked.
	Logs []string
	// Own has the chains that the logs must have.
	Own []audit.Head
	// AllChains demands every chain that has a checkpoint in the store.
	AllChains bool
	// Since lets a log lack its start, if it goes back to this time.
	Since time.Time
	// Progress, if set, is told of each amount that has been read.
	Progress func(bytes int64)
}

// A Report is the result. Programs depend on these names.
type Report struct {
	// Faults name the records that were edited, removed, moved or cut short, or that could not be read.
	Faults []string `json:"faults"`
	// Notes say what was not checked, or cannot be proved.
	Notes []string `json:"notes"`
	// Omitted counts the faults and notes that there was no room for.
	Omitted int `json:"omitted,omitempty"`

	Pins           int   `json:"pins"`
	SignIns        int   `json:"sign_ins"`
	Requests       int   `json:"requests"`
	Batches        int   `json:"history_batches"`
	Recordings     int   `json:"recordings"`
	Configurations int   `json:"configurations"`
	AuditLines     int   `json:"audit_lines"`
	Unsigned       int   `json:"unsigned"`
	Bytes          int64 `json:"bytes"`
}

// maxListed bounds the faults, and the notes.
const maxListed = 10_000

// settleTime lets a replica upload what it has just named in its audit log or its report.
const settleTime = history.PollInterval + time.Second

// A check is one run.
type check struct {
	Options
	records *signed.Store
	reader  *recording.Reader
	origin  *signed.Origin // nil if there is none
	began   time.Time

	// These hold hashes, to keep a year's records in a few megabytes.
	seed        maphash.Seed
	connections map[uint64]bool // whether each is unsigned
	coverage    history.Coverage
	requests    map[string]requestState

	mu         sync.Mutex // guards the rest
	report     Report
	seen       map[string]bool // the faults that are listed
	recordings map[uint64]recordingState
	doubts     []func(context.Context) error
}

// Run returns an error only if it could not go on.
func Run(ctx context.Context, records *signed.Store, options Options) (Report, error) {
	c := &check{
		Options: options, records: records, reader: recording.NewArchive(records, nil).NewReader(ctx), began: time.Now(),
		seed: maphash.MakeSeed(), connections: map[uint64]bool{}, recordings: map[uint64]recordingState{},
		seen: map[string]bool{}, report: Report{Faults: []string{}, Notes: []string{}},
	}
	var err error
	if c.origin, err = records.Origin(ctx); signed.IsFault(err) {
		c.fault(err)
	} else if errors.Is(err, signed.ErrNotBegun) {
		c.fault(fmt.Errorf("%w, or its %s was removed", err, signed.OriginKey))
	} else if err != nil {
		return c.report, err
	}
	// The checkpoints come before the logs, which then have all that those name.
	checkpoints, err := audit.Checkpoints(ctx, records)
	c.fault(err)
	c.checkPins(ctx)
	c.checkSignIns(ctx)
	c.checkRequests(ctx)
	c.checkConfigurations(ctx)
	c.checkRecordings(ctx)
	c.checkHistory(ctx)
	c.checkLogs(ctx, checkpoints)

	if len(c.doubts) > 0 && pace.Sleep(ctx, settleTime) == nil {
		for _, again := range c.doubts {
			c.fault(again(ctx))
		}
	}
	return c.report, ctx.Err()
}

// fault lists each of the errors that err joins.
func (c *check) fault(err error) {
	for _, part := range hint.Split(err) {
		c.list(&c.report.Faults, part.Error())
	}
}

func (c *check) note(text string) { c.list(&c.report.Notes, text) }

func (c *check) list(to *[]string, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.seen[text]:
	case len(*to) == maxListed:
		c.report.Omitted++
	default:
		c.seen[text] = true
		*to = append(*to, text)
	}
}

// count adds to the report's counts.
func (c *check) count(counter *int, unsigned bool, bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*counter++
	c.report.Bytes += bytes
	if unsigned {
		c.report.Unsigned++
	}
	if c.Progress != nil {
		c.Progress(bytes)
	}
}

// expect checks something that another record, written at a time, says should be there. If it is not, and may still
// be on its way, it is checked again at the end.
func (c *check) expect(ctx context.Context, namedAt time.Time, isThere func(context.Context) error) {
	err := isThere(ctx)
	c.mu.Lock()
	mayCome := err != nil && namedAt.After(c.began.Add(-time.Minute)) && len(c.doubts) < maxListed
	if mayCome {
		c.doubts = append(c.doubts, isThere)
	}
	c.mu.Unlock()
	if !mayCome {
		c.fault(err)
	}
}

// exists fails if there is no object with a key. Those that there are have been checked already.
func (c *check) exists(ctx context.Context, key, namedBy string) error {
	_, err := c.records.Read(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return signed.Fault{Name: key, Problem: "was removed or moved: " + namedBy}
	}
	return err
}

func (c *check) hash(name string) uint64 { return maphash.String(c.seed, name) }
