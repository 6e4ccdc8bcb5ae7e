package recording

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// A source is one place that has a part, or a whole cast.
type source struct {
	part
	whole  bool
	packed bool
	open   func() (io.ReadCloser, error)
}

var validName = regexp.MustCompile(`^[` + idAlphabet + `]{16}(-\d{1,10})?$`)

// find returns the sources of the one recording that a name stands for, the better of equal ones first.
// The name is an id, a connection, or a place from the audit log. If the store is down but the disk
// has something, the store's error is only a warning.
func (a *Archive) find(ctx context.Context, name string) (sources []source, warning, err error) {
	wanted := strings.TrimSuffix(path.Base(filepath.ToSlash(name)), ".cast")
	if !validName.MatchString(wanted) {
		return nil, nil, fmt.Errorf("%.80q is neither CONNECTION-CHANNEL nor a connection", name)
	}
	byID := map[string][]source{}
	add := func(found []source) {
		for _, s := range found {
			if s.id == wanted || strings.HasPrefix(s.id, wanted+"-") {
				byID[s.id] = append(byID[s.id], s)
			}
		}
	}
	// The spool is listed before the store, so that a part that moves meanwhile is in at least one list.
	spooled, spoolErr := a.spooledSources(ctx)
	whole, wholeErr := storedSources(ctx, store.Folder(a.stateDir), wholePrefix)
	stored, storeErr := storedSources(ctx, a.objects, Prefix+wanted)
	add(slices.Concat(whole, stored, spooled))
	if len(byID) == 0 && storeErr == nil && !a.isLocal() {
		// Whole casts are in a bucket only if someone has copied them there by hand.
		whole, storeErr = storedSources(ctx, a.objects, wholePrefix)
		add(whole)
	}

	unseen := errors.Join(storeErr, spoolErr, wholeErr)
	ids := slices.Sorted(maps.Keys(byID))
	switch {
	case len(ids) > 1:
		return nil, nil, fmt.Errorf("that connection has %d recordings: %s", len(ids), strings.Join(ids, ", "))
	case len(ids) == 1:
		return byID[ids[0]], unseen, nil
	case unseen != nil:
		return nil, nil, unseen
	}
	return nil, nil, fmt.Errorf("there is no recording %s", wanted)
}

func storedSources(ctx context.Context, objects store.Store, prefix string) ([]source, error) {
	entries, err := objects.List(ctx, prefix)
	var sources []source
	for _, entry := range entries {
		open := func() (io.ReadCloser, error) { return objects.Open(ctx, entry.Key) }
		if id := WholeID(entry.Key); id != "" {
			sources = append(sources, source{part: part{id: id, number: 1, last: true}, whole: true, open: open})
		} else if p, ok := parsePartKey(entry.Key); ok {
			sources = append(sources, source{part: p, packed: true, open: open})
		}
	}
	return sources, err
}

func (a *Archive) spooledSources(ctx context.Context) ([]source, error) {
	root := store.Folder(a.spool.root)
	entries, err := root.List(ctx, "")
	var sources []source
	for _, entry := range entries {
		p, ok := parseSpooledName(path.Base(entry.Key))
		if !ok {
			continue
		}
		open := func() (io.ReadCloser, error) {
			file, err := os.Open(a.spool.root.Path(entry.Key))
			if errors.Is(err, fs.ErrNotExist) {
				return nil, errMoved
			}
			return file, err
		}
		sources = append(sources, source{part: p.part, open: open})
	}
	return sources, err
}

var errMoved = errors.New("a part was uploaded while the recording was being read; try again")
