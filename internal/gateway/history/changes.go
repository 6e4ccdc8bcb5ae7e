package history

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
)

// Where the store has each time that a configuration took effect, and the text of each configuration.
const (
	ChangesPrefix = "changes/"
	ConfigsPrefix = "configs/"
)

// A Change is a configuration's taking effect on one replica.
type Change struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Replica string    `json:"replica"`
	Digest  string    `json:"digest"`
	// By is the owner of the file.
	By string `json:"by,omitempty"`
}

type storedConfig struct {
	Version int    `json:"version"`
	Text    string `json:"text"`
}

func configKey(digest string) string { return ConfigsPrefix + digest + ".json" }

const changeLayout = keyLayout + ".000000000"

// runsAlive returns, by their names, a time at which runs were alive, as the keys of their changes say. Each run
// begins with one.
func runsAlive(ctx context.Context, records *signed.Store) (map[string]time.Time, error) {
	keys, err := records.Names(ctx, ChangesPrefix)
	alive := map[string]time.Time{}
	for _, key := range keys {
		name := strings.TrimSuffix(strings.TrimPrefix(key, ChangesPrefix), ".json")
		if len(name) <= len(changeLayout) {
			continue
		}
		if at, err := time.Parse(changeLayout, name[:len(changeLayout)]); err == nil {
			alive[name[len(changeLayout)+1:]] = at
		}
	}
	return alive, err
}

// KeepChange sends a configuration, which must hold no secret, to the store. It returns the key of the change.
func KeepChange(records *signed.Store, change Change, text string) (string, error) {
	change.Version, change.Time = formatVersion, time.Now().UTC()
	key := fmt.Sprintf("%s%s-%s.json", ChangesPrefix, change.Time.Format(changeLayout), change.Replica)
	if err := records.Queue(configKey(change.Digest), storedConfig{formatVersion, text}); err != nil {
		return "", err
	}
	return key, records.Queue(key, change)
}

// Changes returns every change, from the oldest. It may return some along with an error.
func Changes(ctx context.Context, records *signed.Store) ([]Change, error) {
	return ChangesSince(ctx, records, time.Time{})
}

// ChangesSince is Changes for those from a time on, and the one that was in force then.
func ChangesSince(ctx context.Context, records *signed.Store, since time.Time) ([]Change, error) {
	keys, err := records.Names(ctx, ChangesPrefix)
	all, errs := make([]Change, len(keys)), make([]error, len(keys))
	load := func(i int) { all[i], errs[i] = signed.Load[Change](ctx, records, keys[i], formatVersion) }
	// A key has its change's time, and the signature covers the key.
	first, _ := slices.BinarySearch(keys, ChangesPrefix+since.UTC().Format(changeLayout))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i := first; i < len(keys); i++ {
		reads.Go(func() error { load(i); return nil })
	}
	for hasEarlier := false; !hasEarlier && first > 0; hasEarlier = errs[first] == nil {
		first--
		load(first)
	}
	_ = reads.Wait()
	var changes []Change
	for i := first; i < len(keys); i++ {
		if errors.Is(errs[i], signed.ErrNoKeys) {
			return nil, errs[i]
		}
		if errs[i] == nil {
			changes = append(changes, all[i])
		}
		err = errors.Join(err, errs[i])
	}
	return changes, err
}

// ConfigText returns the configuration with a digest, as it was kept.
func ConfigText(ctx context.Context, records *signed.Store, digest string) (string, error) {
	stored, err := signed.Load[storedConfig](ctx, records, configKey(digest), formatVersion)
	if errors.Is(err, fs.ErrNotExist) {
		err = signed.Fault{Name: configKey(digest), Problem: "was removed or moved"}
	}
	return stored.Text, err
}
