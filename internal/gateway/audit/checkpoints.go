package audit

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
)

// A StoredCheckpoint is the store's copy of a chain's latest checkpoint.
type StoredCheckpoint struct {
	Version int `json:"version"`
	Head
	Time time.Time `json:"time"`
	// Host and Log say where to look for the chain.
	Host string `json:"host"`
	Log  string `json:"log"`
}

// CheckpointKey returns where the store has a chain's checkpoint.
func CheckpointKey(chain string) string { return signed.CheckpointsPrefix + chain + ".json" }

// QueueCheckpoint sends a checkpoint of this log to the store.
func (l *Log) QueueCheckpoint(records *signed.Store, head Head) error {
	host, _ := os.Hostname()
	checkpoint := StoredCheckpoint{formatVersion, head, time.Now().UTC(), host, absolute(l.path)}
	return records.Queue(CheckpointKey(head.Chain), checkpoint)
}

// Checkpoints returns each chain's checkpoint. It may return some along with an error.
func Checkpoints(ctx context.Context, records *signed.Store) ([]StoredCheckpoint, error) {
	keys, err := records.Names(ctx, signed.CheckpointsPrefix)
	var all []StoredCheckpoint
	for _, key := range keys {
		checkpoint, loadErr := signed.Load[StoredCheckpoint](ctx, records, key, formatVersion)
		if loadErr == nil {
			all = append(all, checkpoint)
		}
		err = errors.Join(err, loadErr)
	}
	return all, err
}
