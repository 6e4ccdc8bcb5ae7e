package recording

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// Expire deletes the recordings that were last written more than keep_days ago, and nothing that it does not know
// for a recording. It deletes none until announce has succeeded for it. Any number of replicas may run it at once.
func (a *Archive) Expire(ctx context.Context, announce func(id string) error) (deleted int, _ error) {
	days := a.settings().KeepDays
	if days == 0 {
		return 0, nil
	}
	limit := time.Now().AddDate(0, 0, -int(days))
	isRecent := func(entry store.Entry) bool { return entry.Modified.IsZero() || entry.Modified.After(limit) }
	reader := a.NewReader(ctx)
	// One listing of everything could be too large for memory.
	for _, first := range Initials {
		entries, err := a.objects.List(ctx, Prefix+string(first))
		if err != nil {
			return deleted, err
		}
		for id, pieces := range byRecording(entries) {
			if a.spool.isRunning(id) || slices.ContainsFunc(pieces, isRecent) {
				continue
			}
			if err := announce(id); err != nil {
				return deleted, err
			}
			if err := reader.markExpired(ctx, id); err != nil {
				return deleted, err
			}
			if err := a.delete(ctx, pieces); err != nil {
				return deleted, err
			}
			deleted++
		}
	}
	return deleted, nil
}

// markExpired signs that a recording's absence is in order. One whose seal is damaged or gone gets no such word,
// and so goes on being reported.
func (r *Reader) markExpired(ctx context.Context, id string) error {
	seal, err := r.Seal(ctx, id)
	if errors.Is(err, fs.ErrNotExist) {
		seal, err = &Seal{Version: sealVersion, ID: id}, r.records.CheckUnsigned(ctx, id, Mark(id))
	}
	if signed.IsFault(err) {
		return nil
	}
	if err != nil {
		return err
	}
	seal.Expired, seal.KeepDays = time.Now().UTC(), int(r.settings().KeepDays)
	return r.records.Save(ctx, sealKey(id), seal)
}

func byRecording(entries []store.Entry) map[string][]store.Entry {
	byID := map[string][]store.Entry{}
	for _, entry := range entries {
		if id := idOf(entry.Key); id != "" {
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
		if a.records.IsLocal() {
			_ = os.Remove(filepath.Join(a.stateDir, path.Dir(piece.Key))) // It stays unless it is empty.
		}
	}
	return nil
}
