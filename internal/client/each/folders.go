package each

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Folders are the machines' own folders in one destination. A record of whose each is keeps a later run from
// putting a namesake's files in it.
type Folders struct {
	dir   string
	names map[string]string // by ownerOf
	made  []string
}

func ownerOf(t target.Target) string { return t.ID + "." + cmp.Or(t.Region, t.Scope.Region) }

// Folders gives each machine its folder, and makes it unless this is a dry run.
func (p *Plan) Folders(ctx context.Context, state statedir.Dir, destination string, dryRun bool) (*Folders, error) {
	dir, err := filepath.Abs(destination)
	if err == nil && !dryRun {
		err = os.MkdirAll(dir, 0o777)
	}
	if err != nil {
		return nil, &hint.Error{Problem: "nothing was copied: " + err.Error(), Hint: "The destination must be a folder."}
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	records, name := state.Sub("folders"), statedir.Name(dir)
	defer records.Lock(ctx, name)()
	f := &Folders{dir: dir, names: map[string]string{}}
	earlier, err := statedir.Load[map[string]string](records, name)
	maps.Copy(f.names, earlier)
	// With no record to rely on, only an id tells whose a folder is.
	needsIDs := err != nil && !errors.Is(err, fs.ErrNotExist) || statedir.CheckWritable(string(records)) != nil
	f.assign(p.labels, p.Machines(), needsIDs)
	if dryRun {
		return f, nil
	}
	if err := statedir.Save(records, name, f.names); err != nil && !needsIDs {
		return nil, fmt.Errorf("nothing was copied: cannot record whose each folder is: %w", err)
	}
	for _, t := range p.Machines() {
		if err := f.create(f.Of(t)); err != nil {
			f.RemoveUnused()
			return nil, err
		}
	}
	return f, nil
}

func (f *Folders) assign(labels labels, machines []target.Target, needsIDs bool) {
	taken := map[string]bool{}
	maps.DeleteFunc(f.names, func(_, name string) bool {
		_, err := os.Lstat(filepath.Join(f.dir, name))
		taken[strings.ToLower(name)] = taken[strings.ToLower(name)] || err == nil
		return err != nil
	})
	for _, t := range machines {
		if f.names[ownerOf(t)] != "" {
			continue
		}
		name := labels.inFile(t, needsIDs || taken[strings.ToLower(labels.inFile(t, false))])
		if taken[strings.ToLower(name)] {
			name = ownerOf(t) // A short id is unique only in its region.
		}
		f.names[ownerOf(t)] = name
	}
}

// create refuses a link, since two could lead to one folder.
func (f *Folders) create(path string) error {
	err := os.Mkdir(path, 0o777)
	if err == nil {
		f.made = append(f.made, path)
	} else if info, _ := os.Lstat(path); info == nil || !info.IsDir() {
		return &hint.Error{
			Problem: "nothing was copied: " + err.Error(),
			Hint:    "Each machine needs a folder of its own there.",
		}
	}
	return nil
}

// Of returns the path of a machine's folder.
func (f *Folders) Of(t target.Target) string { return filepath.Join(f.dir, f.names[ownerOf(t)]) }

// RemoveUnused removes the folders that were made for this run, and are still empty.
func (f *Folders) RemoveUnused() {
	for _, path := range f.made {
		_ = os.Remove(path)
	}
}
