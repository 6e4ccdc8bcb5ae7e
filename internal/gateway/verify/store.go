package verify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/pins"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
)

// parallelReads is how many objects are read at once. Each may hold 4 MiB of a bucket's.
const parallelReads = 8

func each(ctx context.Context, names []string, visit func(name string)) {
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for _, name := range names {
		if ctx.Err() == nil {
			group.Go(func() error {
				visit(name)
				return nil
			})
		}
	}
	_ = group.Wait()
}

// checkSmall checks the objects with a prefix, which may be from before signing.
func (c *check) checkSmall(ctx context.Context, prefix string, counter *int) {
	keys, err := c.records.Names(ctx, prefix)
	c.fault(err)
	each(ctx, keys, func(key string) {
		content, err := c.records.Read(ctx, key)
		if errors.Is(err, fs.ErrNotExist) {
			return
		}
		unsigned := false
		if err == nil {
			unsigned, err = c.records.Check(ctx, key, content, signed.MarkOf(key, content))
		}
		c.count(counter, unsigned && err == nil, int64(len(content)))
		c.fault(err)
	})
}

func (c *check) checkPins(ctx context.Context) { c.checkSmall(ctx, pins.Prefix, &c.report.Pins) }

func (c *check) checkSignIns(ctx context.Context) {
	c.checkSmall(ctx, auth.KeysPrefix, &c.report.SignIns)
	c.checkSmall(ctx, string(auth.Session), &c.report.SignIns)
	c.checkSmall(ctx, string(auth.Link), new(int))
	c.checkSmall(ctx, auth.NamesPrefix, new(int))
	c.checkSmall(ctx, auth.NewKeysPrefix, new(int))
}

func (c *check) checkConfigurations(ctx context.Context) {
	c.checkSmall(ctx, history.ConfigsPrefix, &c.report.Configurations)
	changes, err := history.Changes(ctx, c.records)
	c.fault(err)
	checked := map[string]bool{}
	for _, change := range changes {
		if !checked[change.Digest] {
			checked[change.Digest] = true
			c.expect(ctx, change.Time, func(ctx context.Context) error {
				_, err := history.ConfigText(ctx, c.records, change.Digest)
				return err
			})
		}
	}
}

// A recordingState is what the reading of a recording showed.
type recordingState uint8

const (
	absent   recordingState = iota
	unsealed                // it is from before signing
	unended
	settled // it is whole, has been deleted for its age, or has been reported
)

func (c *check) checkRecordings(ctx context.Context) {
	for _, initial := range recording.Initials {
		ids, err := c.reader.IDs(ctx, string(initial))
		c.fault(err)
		each(ctx, ids, func(id string) { c.checkRecording(ctx, id) })
	}
}

func (c *check) checkRecording(ctx context.Context, id string) recordingState {
	reading, err := c.reader.Read(ctx, id, io.Discard)
	if err != nil && (reading.Seal == nil || !reading.Seal.Ended || time.Since(reading.Seal.Time) < time.Minute) {
		// Its pieces may have been moving from the spool to the store.
		reading, err = c.reader.Read(ctx, id, io.Discard)
	}
	state := settled
	expired, isExpired := errors.AsType[recording.ExpiredError](err)
	switch {
	case errors.Is(err, recording.ErrNoRecording):
		return absent
	case isExpired && expired.Expired.Before(expired.Time.AddDate(0, 0, expired.KeepDays)):
		sealed := expired.Time.Format(time.DateOnly)
		c.note(fmt.Sprintf("%v, by its files' times, though it was sealed on %s", expired, sealed))
	case isExpired:
	case err != nil:
		c.fault(err)
	case reading.Seal == nil:
		state = unsealed
	case !reading.Seal.Ended:
		state = unended
		c.note(fmt.Sprintf("recording %s: %s", id, strings.Join(reading.Warnings, "; ")))
	}
	c.mu.Lock()
	isNew := c.recordings[c.hash(id)] == absent
	c.recordings[c.hash(id)] = state
	c.mu.Unlock()
	if isNew && !isExpired {
		c.count(&c.report.Recordings, state == unsealed, reading.Bytes)
	}
	return state
}

// expectRecording holds the store to a recording that a signed record names, and may say has ended.
func (c *check) expectRecording(ctx context.Context, id string, ended bool, namedAt time.Time, namedBy string) {
	isInOrder := func(state recordingState) bool { return state == settled || state == unended && !ended }
	c.mu.Lock()
	state := c.recordings[c.hash(id)]
	c.mu.Unlock()
	if isInOrder(state) {
		return
	}
	c.expect(ctx, namedAt, func(ctx context.Context) error {
		problem := "was removed or moved, or is in a replica's spool"
		switch state := c.checkRecording(ctx, id); {
		case isInOrder(state):
			return nil
		case state == unsealed:
			problem = "has lost its seal"
		case state == unended:
			problem = recording.NoEnd
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if namedAt.Before(c.began.Add(-time.Minute)) {
			c.recordings[c.hash(id)] = settled
		}
		return signed.Fault{Name: "recording " + id, Problem: problem + ": " + namedBy + " names it"}
	})
}

func (c *check) checkHistory(ctx context.Context) {
	var err error
	c.coverage, err = history.Scan(ctx, c.records, time.Time{}, func(batch history.Batch, size int) {
		if size > 0 {
			c.count(&c.report.Batches, batch.Replica == "", int64(size))
		}
		for _, summary := range batch.Connections {
			key := c.hash(summary.Connection)
			if wasUnsigned, known := c.connections[key]; known && wasUnsigned != summary.Unsigned {
				c.fault(signed.Fault{Name: "connection " + summary.Connection, Problem: "has a forged, unsigned twin"})
			}
			c.connections[key] = summary.Unsigned
			if summary.Unsigned || !batch.Abandoned.IsZero() {
				continue
			}
			for _, id := range summary.Recordings {
				c.expectRecording(ctx, id, summary.EndedInOrder(), batch.Until, "the history")
			}
		}
	})
	if !errors.Is(err, history.ErrNeverUsed) {
		c.fault(err)
	}
	for _, gap := range c.coverage.Gaps {
		if gap.Removed {
			c.fault(gap)
		} else {
			c.note(gap.Error())
		}
	}
}
