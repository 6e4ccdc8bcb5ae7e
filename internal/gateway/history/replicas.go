package history

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

const replicasPrefix = "replicas/"

func replicaKey(name string) string { return replicasPrefix + name + ".json" }

// A Replica is what one running gateway last said of itself.
type Replica struct {
	Version int       `json:"version"`
	Name    string    `json:"name"`
	Updated time.Time `json:"updated"`
	// Connections are those that are open, and those that ended too recently to be in the history.
	Connections []Summary      `json:"connections"`
	Confirmed   []Confirmation `json:"confirmed"`
}

// silentAfter is when a replica is taken to have died. It allows for two lost heartbeats.
const silentAfter = 3*heartbeat + 10*time.Second

// IsSilent reports whether the replica has died, or cannot reach the store.
func (r Replica) IsSilent() bool { return time.Since(r.Updated) > silentAfter }

// Open returns the connections that were open when the replica last reported.
func (r Replica) Open() (open []Summary) {
	for _, summary := range r.Connections {
		if summary.Ended.IsZero() {
			open = append(open, summary)
		}
	}
	return open
}

const reasonSilent = "the replica stopped reporting"

// summaries takes a silent replica's connections to have ended when it last reported.
func (r Replica) summaries() (all []Summary) {
	for _, summary := range r.Connections {
		if summary.Ended.IsZero() && r.IsSilent() {
			summary.Ended = r.Updated
			summary.Reason = reasonSilent
		}
		all = append(all, summary)
	}
	return all
}

// Replicas returns every replica that has not stopped cleanly. It may return some along
// with an error.
func Replicas(ctx context.Context, objects store.Store) ([]Replica, error) {
	entries, err := objects.List(ctx, replicasPrefix)
	var replicas []Replica
	for _, entry := range entries {
		var replica Replica
		readErr := read(ctx, objects, entry, &replica, &replica.Version)
		if readErr == nil {
			replicas = append(replicas, replica)
		} else if !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, readErr)
		}
	}
	return replicas, err
}

// maxRecordSize holds a full batch in which every connection has reached maxListed instances.
const maxRecordSize = 256 << 20

// read decodes an object into record, and checks the version that is a field of it.
func read[T any](ctx context.Context, objects store.Store, entry store.Entry, record *T, version *int) error {
	key := entry.Key
	if err := bounded.CheckSize(key, entry.Size, maxRecordSize); err != nil {
		return err
	}
	object, err := objects.Open(ctx, key)
	if err != nil {
		return err
	}
	defer func() { _ = object.Close() }()
	if err := json.NewDecoder(io.LimitReader(object, maxRecordSize)).Decode(record); err != nil {
		return fmt.Errorf("cannot read %s: %w", key, err)
	}
	if *version != formatVersion {
		return fmt.Errorf("%s is from a newer ssm-gatewayd", key)
	}
	return nil
}

// deadAfter is when other replicas move a silent one's connections into the history.
const deadAfter = time.Hour

// archiveDead moves the connections of replicas that are long dead into the history. If two replicas do
// so at once, or the dead one comes back, readers drop what is repeated.
func archiveDead(ctx context.Context, objects store.Store) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	replicas, err := Replicas(ctx, objects)
	for _, replica := range replicas {
		if time.Since(replica.Updated) < deadAfter {
			continue
		}
		if err := writeBatch(ctx, objects, replica.summaries()); err != nil {
			return err
		}
		if err := objects.Delete(ctx, replicaKey(replica.Name)); err != nil {
			return err
		}
	}
	return err
}
