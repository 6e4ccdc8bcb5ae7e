package history

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
)

// ReplicasPrefix is where the store has each running replica's report.
const ReplicasPrefix = "replicas/"

func replicaKey(name string) string { return ReplicasPrefix + name + ".json" }

// A Replica is what one running gateway last said of itself.
type Replica struct {
	// Batch is the one that it is filling, with its open connections.
	Batch
	Name      string         `json:"name"`
	Updated   time.Time      `json:"updated"`
	Confirmed []Confirmation `json:"confirmed"`
	Config    ConfigStatus   `json:"config"`
}

// A ConfigStatus says which configuration a replica runs. Programs depend on these names.
type ConfigStatus struct {
	// Digest is the SHA-256 of the file, and Since is when that took effect.
	Digest string    `json:"digest"`
	Since  time.Time `json:"since,omitzero"`
	// Shared is a digest of what the file means, which is the same on replicas that differ only in addresses and paths.
	Shared string `json:"shared_digest"`
	// ReloadError says why the last reload failed, if it did.
	ReloadError string `json:"reload_error,omitempty"`
	// NeedsRestart has the keys of that file that are not in force yet.
	NeedsRestart []string `json:"needs_restart,omitempty"`
}

// silentAfter is when a replica is taken to have died. It allows for two lost heartbeats.
const silentAfter = 3*heartbeat + 10*time.Second

// IsSilent reports whether the replica has died, or cannot reach the store.
func (r Replica) IsSilent() bool { return time.Since(r.Updated) > silentAfter }

// IsLate reports whether it has missed a heartbeat, and so may have connections that nobody else knows of.
func (r Replica) IsLate() bool { return time.Since(r.Updated) > lateAfter }

// Open returns the connections that were open when the replica last reported.
func (r Replica) Open() []Summary {
	connections := newMerger()
	for _, summary := range r.Connections {
		connections.add(summary)
	}
	return slices.DeleteFunc(connections.all(), func(summary Summary) bool { return !summary.Ended.IsZero() })
}

const reasonSilent = "the replica stopped reporting"

// EndedInOrder reports whether the connection is over, and its replica was there to close all that it had open.
func (s Summary) EndedInOrder() bool { return !s.Ended.IsZero() && s.Reason != reasonSilent }

// ReplicaMark returns the mark of the report of a replica that does not sign. Its content may go on changing.
func ReplicaMark(key string) signed.Mark { return signed.MarkOf(key, nil) }

// Replicas returns every replica that has not stopped cleanly. It may return some along with an error.
func Replicas(ctx context.Context, records *signed.Store) ([]Replica, error) {
	keys, err := records.Names(ctx, ReplicasPrefix)
	var replicas []Replica
	for _, key := range keys {
		replica, readErr := readReplica(ctx, records, key)
		if readErr == nil {
			replicas = append(replicas, replica)
		} else if !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, readErr)
		}
	}
	return replicas, err
}

func readReplica(ctx context.Context, records *signed.Store, key string) (replica Replica, _ error) {
	content, err := records.Read(ctx, key)
	if err != nil {
		return replica, err
	}
	unsigned, err := records.Check(ctx, key, content, ReplicaMark(key))
	if err == nil {
		err = decode(key, content, &replica, &replica.Version)
	}
	if unsigned {
		replica.markUnsigned()
		replica.Until, replica.Config = replica.Updated, ConfigStatus{}
		replica.Name = key[len(ReplicasPrefix):max(len(ReplicasPrefix), len(key)-len(".json"))]
	}
	return replica, err
}

// deadAfter is when other replicas move a silent one's connections into the history.
const deadAfter = time.Hour

// archiveDead moves the connections of replicas that are long dead into the history. If two replicas do
// so at once, or the dead one comes back, readers drop what is repeated.
func archiveDead(ctx context.Context, records *signed.Store) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	replicas, err := Replicas(ctx, records)
	for _, replica := range replicas {
		if time.Since(replica.Updated) < deadAfter {
			continue
		}
		batch := replica.Batch
		batch.Replica, batch.Abandoned = replica.Name, time.Now().UTC()
		batch.endOpen()
		if err := records.Save(ctx, batch.Key(batch.Abandoned), batch); err != nil {
			return err
		}
		if err := records.Shared.Delete(ctx, replicaKey(replica.Name)); err != nil {
			return err
		}
	}
	return err
}
