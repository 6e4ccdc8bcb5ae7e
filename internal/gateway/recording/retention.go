package recording

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// Expire deletes the recordings that were last written more than keep_days ago, and nothing that it
// does not know for a recording. Any number of replicas may run it at once.
func (a *Archive) Expire(ctx context.Context) (deleted int, _ error) {
	days := a.settings().KeepDays
	if days == 0 {
		return 0, nil
	}
	limit := time.Now().AddDate(0, 0, -int(days))
	isRecent := func(entry store.Entry) bool { return entry.Modified.IsZero() || entry.Modified.After(limit) }
	// One listing of everything could be too large for memory.
	for _, first := range idAlphabet {
		entries, err := a.objects.List(ctx, Prefix+string(first))
		if err != nil {
			return deleted, err
		}
		for id, pieces := range byRecording(entries) {
			if _, running := a.running.Load(id); running || slices.ContainsFunc(pieces, isRecent) {
				continue
			}
			if err := a.delete(ctx, pieces); err != nil {
				return deleted, err
			}
			deleted++
		}
	}
	return deleted, nil
}

func byRecording(entries []store.Entry) map[string][]store.Entry {
	byID := map[string][]store.Entry{}
	for _, entry := range entries {
		id := WholeID(entry.Key)
		if p, ok := parsePartKey(entry.Key); ok {
			id = p.id
		}
		if id != "" {
			byID[id] = append(byID[id], entry)
		}
	}
	return byID
}

func (a *Archive) delete(ctx context.Context, pieces []store.Entry) error {
	for _, piece := range pieces {
		if err := a.objects.Delete(ctx, piece.Key); err != nil {
			return err
		}
		if a.isLocal() {
			_ = os.Remove(filepath.Join(a.stateDir, path.Dir(piece.Key))) // It stays unless it is empty.
		}
	}
	return nil
}
