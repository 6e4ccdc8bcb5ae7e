package history

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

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
	keys, err := records.Names(ctx, ChangesPrefix)
	var changes []Change
	for _, key := range keys {
		change, loadErr := signed.Load[Change](ctx, records, key, formatVersion)
		if errors.Is(loadErr, signed.ErrNoKeys) {
			return nil, loadErr
		}
		if loadErr == nil {
			changes = append(changes, change)
		}
		err = errors.Join(err, loadErr)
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
