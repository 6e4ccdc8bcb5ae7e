package history

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
)

// Prefix is where the store has batches. A batch's key has the time at which it was closed, which is after all that
// it tells of.
const Prefix = "history/"

// lastPrefix has each run's last batch. Every scan reads these, or it could not tell a run that ended long ago from
// one whose batches were removed.
const lastPrefix = Prefix + "last/"

const (
	dayLayout = time.DateOnly + "/"
	keyLayout = dayLayout + "150405"
)

// A Batch is a stretch of one run of a replica. One from before signing has only Connections.
type Batch struct {
	Version int    `json:"version"`
	Replica string `json:"replica,omitempty"`
	// Number counts a run's batches from 1.
	Number int       `json:"number,omitempty"`
	From   time.Time `json:"from,omitzero"`
	Until  time.Time `json:"until,omitzero"`
	// Last says that the run is over, and that this is the rest of it.
	Last bool `json:"last,omitempty"`
	// Abandoned says that another replica made this from the report of one that had gone silent, in the place of
	// the batch of that number. What happened between Until and then is unknown.
	Abandoned time.Time `json:"abandoned,omitzero"`
	// Dropped counts what was lost while the replica's disk could not be written.
	Dropped int `json:"dropped,omitempty"`

	Connections []Summary `json:"connections"`
	Actions     []Action  `json:"actions,omitempty"`
}

// Key returns the key of a batch that is closed at a time.
func (b Batch) Key(closed time.Time) string {
	prefix := Prefix
	if b.Last || !b.Abandoned.IsZero() {
		prefix = lastPrefix
	}
	key := fmt.Sprintf("%s%s-%s.%06d", prefix, closed.UTC().Format(keyLayout), b.Replica, b.Number)
	if !b.Abandoned.IsZero() {
		key += "-abandoned"
	}
	return key + ".json"
}

// endOpen ends the connections that the run left open at the latest time at which it can have died, so that a
// question about its last moments finds them.
func (b *Batch) endOpen() {
	ended := b.Until.Add(min(heartbeat+PollInterval, time.Since(b.Until)))
	for i := range b.Connections {
		if summary := &b.Connections[i]; summary.Ended.IsZero() {
			summary.Ended, summary.Reason = ended, reasonSilent
		}
	}
}

func (b *Batch) markUnsigned() {
	for i := range b.Connections {
		b.Connections[i].Unsigned = true
	}
	// Nothing else in it may claim more than a gateway of that time wrote.
	*b = Batch{Version: b.Version, Connections: b.Connections}
}

var numberedKey = regexp.MustCompile(`\.\d{6,}(-abandoned)?\.json$`)

// BatchMark returns the mark of a batch from before signing, which was written only once. It is false for a key
// that only a gateway that signs would make.
func BatchMark(key string, size int64) (signed.Mark, bool) {
	return signed.MarkOf(key, strconv.AppendInt(nil, size, 10)), !numberedKey.MatchString(key)
}

func readBatch(ctx context.Context, records *signed.Store, key string) (batch Batch, size int, _ error) {
	content, err := records.Read(ctx, key)
	if err != nil {
		return batch, 0, err
	}
	mark, _ := BatchMark(key, int64(len(content)))
	unsigned, err := records.Check(ctx, key, content, mark)
	if err == nil {
		err = decode(key, content, &batch, &batch.Version)
	}
	if unsigned {
		batch.markUnsigned()
	}
	return batch, len(content), err
}

// decode also checks the version, which is a field of the record.
func decode(key string, content []byte, record any, version *int) error {
	if err := json.Unmarshal(content, record); err != nil {
		return fmt.Errorf("cannot read %s: %w", key, err)
	}
	if *version != formatVersion {
		return fmt.Errorf("%s is from a newer ssm-gatewayd", key)
	}
	return nil
}

// maxDaysListed is where one listing of everything becomes cheaper than one for each day.
const maxDaysListed = 31

// listBatches returns the keys of the batches that were closed between two times, and of each run's last.
func listBatches(ctx context.Context, records *signed.Store, since, until time.Time) (batches []string, _ error) {
	const day = 24 * time.Hour
	since = since.UTC()
	prefixes, end := []string{Prefix}, time.Now().Add(ClockSkew)
	isBounded := !until.IsZero() && until.Before(end)
	if isBounded {
		end = until.UTC()
	}
	if end.Sub(since) < maxDaysListed*day {
		prefixes = nil
		for at := since.Truncate(day); at.Before(end); at = at.Add(day) {
			prefixes = append(prefixes, Prefix+at.Format(dayLayout))
		}
		prefixes = append(prefixes, lastPrefix)
	}
	earliest, latest := Prefix+since.Format(keyLayout), Prefix+end.Format(keyLayout)
	for _, prefix := range prefixes {
		keys, err := records.Names(ctx, prefix)
		for _, key := range keys {
			isLate := isBounded && key > latest && !strings.HasPrefix(key, lastPrefix)
			if (key >= earliest || since.IsZero()) && !isLate {
				batches = append(batches, key)
			}
		}
		if err != nil {
			return batches, err
		}
	}
	return batches, nil
}
