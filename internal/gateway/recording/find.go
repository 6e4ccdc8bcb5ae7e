package recording

import (
	"bytes"
	"cmp"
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
	"sync"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// A Reader finds and reads recordings. It lists the whole casts from before signing at most once, so it is for one
// command. It is safe for concurrent use.
type Reader struct {
	*Archive
	// oldCasts lists the whole casts, in the state folder and then in a bucket.
	oldCasts [2]func() (castIndex, error)
}

// NewReader returns a reader that lasts as long as ctx.
func (a *Archive) NewReader(ctx context.Context) *Reader {
	r := &Reader{Archive: a}
	for i, place := range r.places() {
		r.oldCasts[i] = sync.OnceValues(func() (castIndex, error) {
			index, err := listCasts(ctx, place)
			return index, ignoreDenied(err, i == 0 && !a.records.IsLocal())
		})
	}
	return r
}

// A castIndex has "ID DATE" for each whole cast, in order. That takes less than half the memory of their keys in a map.
type castIndex []string

func listCasts(ctx context.Context, place store.Store) (index castIndex, _ error) {
	prefixes := []string{wholePrefix}
	if folder, ok := place.(store.Folder); ok {
		// A day at a time, since that is where nearly all of them are.
		days, err := fs.Glob(os.DirFS(string(folder)), wholePrefix+"*")
		if prefixes = days; err != nil {
			return nil, err
		}
	}
	for _, prefix := range prefixes {
		if prefix != wholePrefix {
			prefix += "/"
		}
		entries, err := place.List(ctx, prefix)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if id := WholeID(entry.Key); id != "" {
				index = append(index, id+" "+path.Base(path.Dir(entry.Key)))
			}
		}
	}
	slices.Sort(index)
	return index, nil
}

// withPrefix returns the entries that start with some text.
func (x castIndex) withPrefix(prefix string) castIndex {
	first, _ := slices.BinarySearch(x, prefix)
	last, _ := slices.BinarySearch(x, prefix+"\xff")
	return x[first:last]
}

// key returns the key of a cast, or nothing.
func (x castIndex) key(id string) string {
	for _, entry := range x.withPrefix(id + " ") {
		return Prefix + entry[len(id)+1:] + "/" + id + ".cast"
	}
	return ""
}

// places are the state folder, and then the store if that is another.
func (a *Archive) places() []store.Store {
	if a.records.IsLocal() {
		return []store.Store{a.objects}
	}
	return []store.Store{store.Folder(a.stateDir), a.objects}
}

// ignoreDenied lets someone who may not read a replica's own folder read the bucket.
func ignoreDenied(err error, isOwnFolder bool) error {
	if isOwnFolder && errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}

var validName = regexp.MustCompile(`^[` + idAlphabet + `]{16}(-\d{1,10})?$`)

// ErrNoRecording is wrapped by the error for a recording of which there is no trace.
var ErrNoRecording = errors.New("there is no recording")

// Resolve returns the id that a name stands for: an id, a connection with one recording, or a place from the audit log.
func (r *Reader) Resolve(ctx context.Context, name string) (string, error) {
	wanted := strings.TrimSuffix(path.Base(filepath.ToSlash(name)), ".cast")
	if !validName.MatchString(wanted) {
		return "", fmt.Errorf("%.80q is neither CONNECTION-CHANNEL nor a connection", name)
	}
	if strings.Contains(wanted, "-") {
		return wanted, nil
	}
	ids, err := r.IDs(ctx, wanted)
	switch {
	case len(ids) > 1:
		return "", fmt.Errorf("that connection has %d recordings: %s", len(ids), strings.Join(ids, ", "))
	case len(ids) == 1:
		return ids[0], nil
	}
	return "", cmp.Or(err, fmt.Errorf("%w %s", ErrNoRecording, wanted))
}

// Initials are the characters that ids start with. All ids may be too many to list at once.
const Initials = idAlphabet

// IDs returns, in order, the ids with a prefix of all recordings that have a seal or a piece.
func (r *Reader) IDs(ctx context.Context, prefix string) ([]string, error) {
	found := map[string]bool{}
	add := func(id string) {
		if id != "" && strings.HasPrefix(id, prefix) {
			found[id] = true
		}
	}
	// The spool is listed before the store, so that a part that moves meanwhile is in at least one list.
	spooled, failure := r.listSpool()
	for _, file := range spooled {
		id, _, _ := strings.Cut(filepath.Base(file), ".")
		add(id)
	}
	for i := range r.places() {
		keys, err := r.oldCasts[i]()
		failure = errors.Join(failure, err)
		for _, entry := range keys.withPrefix(prefix) {
			id, _, _ := strings.Cut(entry, " ")
			add(id)
		}
	}
	parts, err := r.objects.List(ctx, Prefix+prefix)
	for _, entry := range parts {
		add(idOf(entry.Key))
	}
	seals, sealsErr := r.objects.List(ctx, SealsPrefix+prefix)
	for _, entry := range seals {
		add(strings.TrimSuffix(strings.TrimPrefix(entry.Key, SealsPrefix), ".json"))
	}
	return slices.Sorted(maps.Keys(found)), errors.Join(failure, cmp.Or(err, sealsErr))
}

// listSpool returns the paths of the files in every process's folder.
func (a *Archive) listSpool() ([]string, error) {
	entries, err := store.Folder(a.spool.root).List(context.Background(), "")
	var paths []string
	for _, entry := range entries {
		if strings.Contains(entry.Key, "/") {
			paths = append(paths, a.spool.root.Path(entry.Key))
		}
	}
	return paths, ignoreDenied(err, !a.records.IsLocal())
}

// Seal returns a recording's latest seal. If it has none, the error wraps [fs.ErrNotExist].
func (r *Reader) Seal(ctx context.Context, id string) (*Seal, error) {
	var latest *Seal
	var failure error
	consider := func(from store.Store, key string, isOwnFolder bool) {
		content, _, err := from.Get(ctx, key)
		if errors.Is(err, fs.ErrNotExist) {
			return
		}
		var seal Seal
		if err == nil {
			seal, err = signed.Decode[Seal](r.records.Keys, sealKey(id), content, sealVersion)
		}
		if err == nil && (latest == nil || seal.isLaterThan(*latest)) {
			latest = &seal
		}
		failure = errors.Join(failure, ignoreDenied(err, isOwnFolder))
	}
	folders, _ := os.ReadDir(string(r.spool.root))
	for _, folder := range folders {
		if folder.IsDir() {
			consider(store.Folder(r.spool.root.Path(folder.Name())), id+sealSuffix, true)
		}
	}
	for i, place := range r.places() {
		consider(place, sealKey(id), i == 0 && !r.records.IsLocal())
	}
	if latest == nil {
		return nil, cmp.Or(failure, fs.ErrNotExist)
	}
	return latest, failure
}

func (s Seal) isLaterThan(other Seal) bool {
	return cmp.Or(s.Expired.Compare(other.Expired), cmp.Compare(s.Bytes, other.Bytes)) > 0 ||
		s.Ended && !other.Ended || s.Left != "" && other.Left == "" && s.Bytes == other.Bytes
}

// A source is one place that has a part, or a whole cast.
type source struct {
	part
	whole  bool
	packed bool
	open   func() (io.ReadCloser, error)
}

// prefetch reads a part of the store in the background, so that its round trip overlaps the reading of those before.
func (s *source) prefetch() {
	if !s.packed {
		return
	}
	var content []byte
	var err error
	open, key, fetched := s.open, s.key(), make(chan struct{})
	go func() {
		defer close(fetched)
		var part io.ReadCloser
		if part, err = open(); err == nil {
			content, err = bounded.ReadAll(part, key, maxPartSize)
			_ = part.Close()
		}
	}()
	s.open = func() (io.ReadCloser, error) {
		<-fetched
		return io.NopCloser(bytes.NewReader(content)), err
	}
}

// sources returns the pieces of a recording in order. With an error, it returns those that it could find.
func (r *Reader) sources(ctx context.Context, id string, seal *Seal) ([]source, error) {
	if seal != nil && seal.Plain != "" && r.records.IsLocal() {
		return r.wholeSource(ctx, id, seal)
	}
	// An old cast may have grown since it was copied into parts.
	if seal == nil {
		if keys, _ := r.oldCasts[0](); keys.key(id) != "" {
			return r.wholeSource(ctx, id, seal)
		}
	}
	spooled, spoolErr := r.listSpool()
	entries, err := r.objects.List(ctx, Prefix+id+"/")
	var sources []source
	for _, entry := range entries {
		if p, ok := parsePartKey(entry.Key); ok {
			open := func() (io.ReadCloser, error) { return r.objects.Open(ctx, entry.Key) }
			sources = append(sources, source{part: p, packed: true, open: open})
		}
	}
	stored := len(sources)
	for _, file := range spooled {
		p, ok := parseSpooledName(filepath.Base(file))
		isStored := slices.ContainsFunc(sources[:stored], func(s source) bool { return s.number == p.number })
		if ok && p.id == id && !isStored {
			sources = append(sources, source{part: p.part, open: func() (io.ReadCloser, error) { return openSpooled(file) }})
		}
	}
	if len(sources) == 0 && err == nil {
		return r.wholeSource(ctx, id, seal)
	}
	slices.SortStableFunc(sources, func(a, b source) int { return cmp.Compare(a.number, b.number) })
	return sources, errors.Join(err, spoolErr)
}

func (r *Reader) wholeSource(ctx context.Context, id string, seal *Seal) (_ []source, err error) {
	for i, place := range r.places() {
		var key string
		if seal != nil {
			key = seal.Plain
		} else {
			keys, listErr := r.oldCasts[i]()
			key, err = keys.key(id), errors.Join(err, listErr)
		}
		if key == "" {
			continue
		}
		file, openErr := place.Open(ctx, key)
		if openErr == nil {
			open := func() (io.ReadCloser, error) { return place.Open(ctx, key) }
			return []source{{part: part{id: id, number: 1, last: true}, whole: true, open: open}}, file.Close()
		}
		if !errors.Is(openErr, fs.ErrNotExist) {
			err = errors.Join(err, openErr)
		}
	}
	return nil, err
}

var errMoved = errors.New("a part was uploaded while the recording was being read; try again")

func openSpooled(path string) (io.ReadCloser, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errMoved
	}
	return file, err
}

// Unsealed returns the ids of the recordings in a store or in a state folder's spool that have no seal.
func (r *Reader) Unsealed(ctx context.Context) (unsealed []string, _ error) {
	for _, initial := range Initials {
		ids, err := r.IDs(ctx, string(initial))
		if err != nil {
			return nil, err
		}
		if len(ids) == 0 {
			continue
		}
		spooled, _ := r.listSpool()
		seals, err := r.objects.List(ctx, SealsPrefix+string(initial))
		if err != nil {
			return nil, err
		}
		sealed := map[string]bool{}
		for _, file := range spooled {
			sealed[strings.TrimSuffix(filepath.Base(file), sealSuffix)] = true
		}
		for _, entry := range seals {
			sealed[strings.TrimSuffix(path.Base(entry.Key), ".json")] = true
		}
		unsealed = append(unsealed, slices.DeleteFunc(ids, func(id string) bool { return sealed[id] })...)
	}
	return unsealed, nil
}
