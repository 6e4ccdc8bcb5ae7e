package pins

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
)

// clockSkew is how far the store's clock may be behind the replica's.
const clockSkew = 15 * time.Minute

// keepCopy ignores a failure, which costs only a refused login while the store is down.
func (p *Pins) keepCopy(ctx context.Context, key string, content []byte) {
	if p.copies == nil {
		return
	}
	if old, _, err := p.copies.Get(ctx, key); err == nil && bytes.Equal(old, content) {
		return
	}
	p.replaceCopy(ctx, key, content)
}

func (p *Pins) replaceCopy(ctx context.Context, key string, content []byte) {
	if err := p.copies.Put(ctx, key, bytes.NewReader(content)); err != nil {
		// An outdated copy is worse than none.
		_ = p.copies.Delete(ctx, key)
	}
}

// Refresh makes the replica's copies match the store. Then an outage neither closes the instances that
// only other replicas have visited, nor brings back a pin that was forgotten.
func (p *Pins) Refresh(ctx context.Context) error {
	if p.copies == nil {
		return nil
	}
	// The copies are listed first, so that one made meanwhile is not taken for a forgotten one.
	copies, err := p.copies.List(ctx, Prefix)
	if err != nil {
		return err
	}
	entries, err := p.objects.List(ctx, Prefix)
	if err != nil {
		return err
	}
	unmatched := map[string]time.Time{}
	for _, entry := range copies {
		unmatched[entry.Key] = entry.Modified
	}
	var outdated []string
	for _, entry := range entries {
		if unmatched[entry.Key].Before(entry.Modified.Add(clockSkew)) {
			outdated = append(outdated, entry.Key)
		}
		delete(unmatched, entry.Key)
	}
	for key := range unmatched {
		if err := p.copies.Delete(ctx, key); err != nil {
			return err
		}
	}
	for _, key := range outdated {
		content, _, err := p.objects.Get(ctx, key)
		if err == nil {
			err = p.check(ctx, key, content)
		}
		if errors.Is(err, fs.ErrNotExist) || signed.IsFault(err) {
			continue // A login there says what is wrong.
		}
		if err != nil {
			return err
		}
		p.replaceCopy(ctx, key, content)
	}
	return nil
}
