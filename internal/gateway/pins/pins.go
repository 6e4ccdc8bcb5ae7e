// Package pins keeps the instances' host keys in the gateway's store.
package pins

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/login/pinfile"
)

// Where the store has pins, and the times at which instances were forgotten.
const (
	Prefix          = "pins/"
	ForgottenPrefix = "forgotten/"
)

// Pins are the pins in a store. It is safe for concurrent use.
type Pins struct {
	// OnPin, if set, is told of each pin that this replica has made, by its key in the store.
	OnPin func(key string, pin pinfile.Pin)

	records *signed.Store
	objects store.Store
	// These are nil if the store is the state folder itself.
	copies     store.Store // a cache, for when the store is down
	unmigrated store.Store // the pins from before there was a bucket
}

// CacheFolder is where, in the state folder, a replica has its copies of the pins in a bucket.
const CacheFolder = "cache"

// New returns the pins in a store.
func New(records *signed.Store) *Pins {
	p := &Pins{records: records, objects: records.Shared}
	if !records.IsLocal() {
		p.copies, p.unmigrated = store.Folder(filepath.Join(records.StateDir, CacheFolder)), store.Folder(records.StateDir)
	}
	return p
}

// check accepts a pin that the gateway signed, or that is unchanged from before it signed any.
func (p *Pins) check(ctx context.Context, key string, content []byte) error {
	_, err := p.records.Check(ctx, key, content, signed.MarkOf(key, content))
	return err
}

func keyOf(host string) string { return Prefix + pinfile.Name(host) }

// InstanceOf returns the id of the instance whose pin has a key.
func InstanceOf(key string) string {
	host, _ := pinfile.Host(strings.TrimPrefix(key, Prefix))
	return login.InstanceOfHost(host)
}

func decode(host string, content []byte) (pinfile.Pin, error) {
	pin, ok := pinfile.Decode(host, content)
	if !ok {
		return pin, fmt.Errorf("%s: %w", keyOf(host), ErrDamaged)
	}
	return pin, nil
}

// get wraps [fs.ErrNotExist] only if the store itself has said that there is no pin.
func (p *Pins) get(ctx context.Context, host string) (pinfile.Pin, error) {
	key := keyOf(host)
	content, _, err := p.objects.Get(ctx, key)
	if err == nil {
		err = p.check(ctx, key, content)
	}
	switch {
	case err == nil:
		p.keepCopy(ctx, key, content)
		return decode(host, content)
	case p.copies == nil, signed.IsFault(err):
		return pinfile.Pin{}, err
	case errors.Is(err, fs.ErrNotExist):
		_ = p.copies.Delete(ctx, key)
		return p.adopt(ctx, host)
	}
	content, _, noCopy := p.copies.Get(ctx, key)
	if noCopy != nil {
		return pinfile.Pin{}, fmt.Errorf("cannot check the host key, since the store is out of reach: %w", err)
	}
	return decode(host, content)
}

// adopt takes a pin from the state folder. Otherwise, naming a bucket before migrating would
// silently turn every login into a first use.
func (p *Pins) adopt(ctx context.Context, host string) (pinfile.Pin, error) {
	content, _, err := p.unmigrated.Get(ctx, keyOf(host))
	if err != nil {
		return pinfile.Pin{}, err
	}
	pin, err := p.decodeOld(ctx, host, content)
	if errors.Is(err, ErrForgotten) {
		return pinfile.Pin{}, fs.ErrNotExist
	}
	if err != nil {
		return pinfile.Pin{}, err
	}
	return p.create(ctx, pin)
}

// decodeOld reads a pin from outside the store, unless its instance has been forgotten since it was made.
func (p *Pins) decodeOld(ctx context.Context, host string, content []byte) (pinfile.Pin, error) {
	forgotten, err := p.ForgottenAt(ctx, login.InstanceOfHost(host))
	if err != nil {
		return pinfile.Pin{}, err
	}
	// A damaged pin has no date, so it can be forgotten too.
	pin, err := decode(host, content)
	if forgotten.After(pin.Made) {
		return pinfile.Pin{}, ErrForgotten
	}
	return pin, err
}

// create returns the pin that is in the store afterwards, which another replica may just have made.
func (p *Pins) create(ctx context.Context, pin pinfile.Pin) (pinfile.Pin, error) {
	key := keyOf(pin.Host)
	content, err := pin.Encode()
	if err == nil {
		content, err = p.records.Keys.Sign(key, content)
	}
	if err != nil {
		return pinfile.Pin{}, err
	}
	err = p.objects.Swap(ctx, key, content, store.Absent)
	if err == nil && p.OnPin != nil {
		p.OnPin(key, pin)
	}
	if errors.Is(err, store.ErrChanged) {
		if content, _, err = p.objects.Get(ctx, key); err == nil {
			err = p.check(ctx, key, content)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return pinfile.Pin{}, errors.New("the instance's pin was forgotten while it was being made")
	}
	if err != nil {
		return pinfile.Pin{}, fmt.Errorf("cannot pin the host key: %w", err)
	}
	p.keepCopy(ctx, key, content)
	return decode(pin.Host, content)
}

// A marker says when an instance was forgotten. It stays, so that no old pin is ever brought back.
type marker struct {
	Version int       `json:"version"`
	At      time.Time `json:"record"`
}

const markerVersion = 1

// ForgottenAt returns the zero time for an instance that has never been forgotten.
func (p *Pins) ForgottenAt(ctx context.Context, instanceID string) (time.Time, error) {
	found, _, err := store.Load[marker](ctx, p.objects, ForgottenPrefix+instanceID, markerVersion)
	if errors.Is(err, fs.ErrNotExist) {
		return time.Time{}, nil
	}
	return found.At, err
}

// Forget removes the pins of an instance, which must be an id: damaged ones too, in any account and on any port.
func (p *Pins) Forget(ctx context.Context, instanceID string) error {
	// The marker comes first, so that a login in between does not believe the console's old keys.
	if err := store.Save(ctx, p.objects, ForgottenPrefix+instanceID, marker{markerVersion, time.Now()}); err != nil {
		return err
	}
	return deletePins(ctx, p.objects, instanceID)
}

// ForgetCopies keeps an outage from bringing back a pin that has just been forgotten.
func (p *Pins) ForgetCopies(ctx context.Context, instanceID string) error {
	if p.copies == nil {
		return nil
	}
	return deletePins(ctx, p.copies, instanceID)
}

func deletePins(ctx context.Context, from store.Store, instanceID string) error {
	entries, err := from.List(ctx, Prefix)
	for _, entry := range entries {
		if InstanceOf(entry.Key) == instanceID {
			err = errors.Join(err, from.Delete(ctx, entry.Key))
		}
	}
	return err
}

// Errors of Import.
var (
	ErrDamaged   = errors.New("the pin is damaged, or from a newer ssm-gatewayd")
	ErrDifferent = errors.New("the store has a pin with another key")
	ErrForgotten = errors.New("the instance has been forgotten since")
)

// Import takes in a pin from elsewhere, and never replaces one. A pin that shares a key with the
// store's is for the same machine.
func (p *Pins) Import(ctx context.Context, key string, content []byte) error {
	host, _ := pinfile.Host(strings.TrimPrefix(key, Prefix))
	pin, err := p.decodeOld(ctx, host, content)
	if err != nil {
		return err
	}
	if err := p.objects.Swap(ctx, key, content, store.Absent); err != nil && !errors.Is(err, store.ErrChanged) {
		return err
	}
	stored, _, err := p.objects.Get(ctx, key)
	if err != nil {
		return err
	}
	standing, _ := pinfile.Decode(host, stored)
	if !slices.ContainsFunc(pin.Keys, standing.Holds) {
		return ErrDifferent
	}
	return nil
}
