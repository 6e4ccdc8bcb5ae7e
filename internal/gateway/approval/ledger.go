package approval

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// The open requests are all in one object, which is only ever swapped. So each decision sees all before it, and a
// replica keeps up with one read, however many requests there have been. A closed request moves to an object of its
// own.
const (
	// Prefix is where the store has requests.
	Prefix = "requests/"
	// OpenKey is that of the open ones.
	OpenKey = Prefix + "open.json"

	formatVersion = 1
)

type book struct {
	Version int `json:"version"`
	// Sequence grows with each write, so that a replica can tell a book that has been put back.
	Sequence int64     `json:"sequence"`
	Requests []Request `json:"requests"`
}

// A view is a book as it was read. It is not changed.
type view struct {
	book
	revision  store.Revision
	isFaulty  bool
	read      time.Time
	approvals map[string][]policy.Approval // by user
}

// A Ledger is one replica's view of the open requests. It is safe for concurrent use.
type Ledger struct {
	// OnChange, if set, is called with the requests that are new, changed or gone, once they count.
	OnChange func([]Request)

	Records *signed.Store
	current atomic.Pointer[view]

	writing  chan struct{} // holds a value during an update, so that this replica's do not conflict
	applying sync.Mutex
}

// NewLedger returns one that has read nothing yet.
func NewLedger(records *signed.Store) *Ledger {
	l := &Ledger{Records: records, writing: make(chan struct{}, 1)}
	l.current.Store(&view{})
	return l
}

// Open returns the requests that are open, or have only just closed. The caller must not change them.
func (l *Ledger) Open() []Request { return l.current.Load().Requests }

// Approvals returns a user's. Some may have ended.
func (l *Ledger) Approvals(user string) []policy.Approval { return l.current.Load().approvals[user] }

// staleAfter allows for two reads that hang.
const staleAfter = 10 * time.Second

// IsCurrent reports whether the store has answered lately. If not, an approval may have been revoked.
func (l *Ledger) IsCurrent() bool { return time.Since(l.current.Load().read) < staleAfter }

// readTimeout keeps one hung call from using up the time in which a decision must take effect.
const readTimeout = 3 * time.Second

// Refresh reads the store. A book that is not to be believed counts as empty, and the error is then a [signed.Fault].
func (l *Ledger) Refresh(ctx context.Context) error {
	_, err := l.refresh(ctx)
	return err
}

func (l *Ledger) refresh(ctx context.Context) (view, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	before, next := l.current.Load(), view{read: time.Now()}
	content, revision, err := l.Records.Shared.Get(ctx, OpenKey)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	case err != nil:
		return next, err
	case revision == before.revision && !before.isFaulty:
		next.book, next.revision = before.book, revision
	default:
		next.revision = revision
		next.book, err = signed.Decode[book](l.Records.Keys, OpenKey, content, formatVersion)
	}
	if err == nil && next.Sequence < before.Sequence {
		err = signed.Fault{Name: OpenKey, Problem: "was removed, or an older one was put back"}
	}
	if signed.IsFault(err) {
		next.book, next.isFaulty = book{Sequence: before.Sequence}, true
	} else if err != nil {
		return next, err
	}
	l.apply(next)
	return next, err
}

func (l *Ledger) apply(next view) {
	l.applying.Lock()
	defer l.applying.Unlock()
	before := l.current.Load()
	if next.Sequence < before.Sequence {
		return // A later read or a write has overtaken it.
	}
	if next.Sequence == before.Sequence && next.isFaulty == before.isFaulty {
		next.approvals = before.approvals
		l.current.Store(&next)
		return
	}
	next.approvals = map[string][]policy.Approval{}
	gone := map[string]Request{}
	for _, r := range before.Requests {
		gone[r.ID] = r
	}
	var changed []Request
	for _, r := range next.Requests {
		// A revocation must not depend on the replicas' clocks.
		if !r.Approved.IsZero() && r.Revoked == nil {
			next.approvals[r.Asked.User] = append(next.approvals[r.Asked.User], r.Approval())
		}
		if !reflect.DeepEqual(gone[r.ID], r) {
			changed = append(changed, r)
		}
		delete(gone, r.ID)
	}
	for _, r := range gone {
		changed = append(changed, r)
	}
	l.current.Store(&next)
	if l.OnChange != nil {
		l.OnChange(changed)
	}
}

// update swaps the book. One that is not to be believed is replaced, or nobody could ask until someone had mended it.
func (l *Ledger) update(ctx context.Context, maxSize int, change func([]Request) ([]Request, error)) error {
	select {
	case l.writing <- struct{}{}:
		defer func() { <-l.writing }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return store.Retry(func() error {
		before, err := l.refresh(ctx)
		if err != nil && !before.isFaulty {
			return err
		}
		// The clock keeps a new book ahead of one that was removed.
		next := book{Version: formatVersion, Sequence: max(before.Sequence+1, time.Now().UnixMilli())}
		if next.Requests, err = change(slices.Clone(before.Requests)); err != nil {
			return err
		}
		content, err := l.Records.Keys.Encode(OpenKey, next)
		if err != nil {
			return err
		}
		if len(content) > maxSize {
			return errFull
		}
		if err = l.Records.Shared.Swap(ctx, OpenKey, content, before.revision); err == nil {
			l.apply(view{book: next, read: before.read})
		}
		return err
	})
}

// These cap the book. A request counts until it has moved out, so they also cap the rate of asking.
const (
	maxPerUser = 20
	maxOpen    = 2000

	errFull = Refusal("the gateway has too many open requests; try again later")
)

// Add stores a new request.
func (l *Ledger) Add(ctx context.Context, r Request) error {
	// The other half is for the decisions.
	return l.update(ctx, store.MaxSmall/2, func(open []Request) ([]Request, error) {
		own := 0
		for _, other := range open {
			if other.ID == r.ID {
				return open, nil // An earlier attempt was stored after all.
			}
			if other.Asked.User == r.Asked.User {
				own++
			}
		}
		if own >= maxPerUser {
			const format = "you have %d requests that are open, or closed in the last %.0f minutes, which is the most"
			return nil, Refusal(fmt.Sprintf(format, own, keepClosed.Minutes()))
		}
		if len(open) >= maxOpen {
			return nil, errFull
		}
		return append(open, r), nil
	})
}

// ByConfiguration is who has revoked a request that the rules no longer allow.
const ByConfiguration = "the configuration"

// Void revokes, and returns, the requests that are void under a policy, so that no later one brings them back. It
// leaves those made since the policy took effect, which a replica with a newer one may have taken.
func (l *Ledger) Void(ctx context.Context, p *policy.Policy, since time.Time) (voided []Request, _ error) {
	isVoid := func(r Request) bool { return !r.Asked.At.After(since) && r.IsVoid(p) }
	if err := l.Refresh(ctx); err != nil && !signed.IsFault(err) {
		return nil, err
	}
	if !slices.ContainsFunc(l.Open(), isVoid) {
		return nil, nil
	}
	err := l.update(ctx, store.MaxSmall, func(open []Request) ([]Request, error) {
		voided = nil
		for i := range open {
			if isVoid(open[i]) {
				open[i].Revoked = &Act{At: time.Now().UTC(), User: ByConfiguration}
				voided = append(voided, open[i])
			}
		}
		return open, nil
	})
	return voided, err
}

// Decide applies someone's decision to the latest state of a request, and returns the result.
func (l *Ledger) Decide(
	ctx context.Context, requestID string, decide Decision, p *policy.Policy, id policy.Identity,
) (decided Request, err error) {
	err = l.update(ctx, store.MaxSmall, func(open []Request) ([]Request, error) {
		at := slices.IndexFunc(open, func(r Request) bool { return r.ID == requestID })
		if at < 0 || !open[at].IsVisibleTo(p, id) {
			return nil, Refusal(fmt.Sprintf("there is no open request %.40q that you may see", requestID))
		}
		err := decide(&open[at], p, id)
		decided = open[at]
		return open, err
	})
	return decided, err
}
