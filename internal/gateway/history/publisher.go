package history

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

const (
	// maxBatch is how many ended connections make a batch that is written at once.
	maxBatch = 1000
	// maxUnwritten bounds memory while the store is down. Beyond it, the oldest are dropped.
	maxUnwritten = 20 * maxBatch
)

// A Publisher writes one replica's connections to the store. Open, Confirm and a Record's methods may be called
// at any time, and never wait for the store. The other methods belong to one goroutine.
type Publisher struct {
	objects store.Store
	name    string

	mu        sync.Mutex // guards this group
	open      map[*Record]struct{}
	ended     []Summary // not yet in the history
	confirmed []Confirmation
	dropped   int
	changed   bool

	published time.Time
	batched   time.Time
	archived  time.Time
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9-]`)

// NewPublisher returns the publisher of a replica that has just started. Each start has a name of its own.
func NewPublisher(objects store.Store) *Publisher {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	name := notInName.ReplaceAllString(host, "") + "-" + strings.ToLower(rand.Text()[:6])
	return &Publisher{objects: objects, name: name, open: map[*Record]struct{}{}, batched: time.Now()}
}

// Name returns the replica's name.
func (p *Publisher) Name() string { return p.name }

// maxConfirmed outnumbers the orders that operators can be waiting on at once.
const maxConfirmed = 100

// Confirm tells the operator that an order has been carried out here.
func (p *Publisher) Confirm(order Order, connections int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.confirmed = append(p.confirmed, Confirmation{Order: order.ID, Connections: connections})
	p.confirmed = p.confirmed[max(0, len(p.confirmed)-maxConfirmed):]
	p.changed = true
}

// PollInterval is how often a replica looks for orders, and publishes what has changed.
const PollInterval = 2 * time.Second

// batchInterval gathers ended connections into few objects, so that history is quick to read.
// Until then they are in the replica's own record.
const batchInterval = 5 * time.Minute

// Sync writes whatever is due. What it cannot write is kept for the next call.
func (p *Publisher) Sync(ctx context.Context) error {
	p.mu.Lock()
	isFull := len(p.ended) >= maxBatch
	p.mu.Unlock()
	var batchErr error
	if isFull || time.Since(p.batched) >= batchInterval {
		batchErr = p.writeEnded(ctx)
	}
	if err := errors.Join(batchErr, p.publish(ctx)); err != nil {
		return err
	}
	if time.Since(p.archived) < deadAfter {
		return nil
	}
	p.archived = time.Now()
	return archiveDead(ctx, p.objects)
}

// Close writes the rest, once every connection has ended.
func (p *Publisher) Close(ctx context.Context) error {
	if err := p.writeEnded(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return p.objects.Delete(ctx, replicaKey(p.name))
}

func (p *Publisher) writeEnded(ctx context.Context) error {
	p.mu.Lock()
	ended := p.ended
	p.ended = nil
	p.mu.Unlock()

	var err error
	for len(ended) > 0 && err == nil {
		count := min(len(ended), maxBatch)
		if err = writeBatch(ctx, p.objects, ended[:count]); err == nil {
			ended = ended[count:]
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.ended = slices.Concat(ended, p.ended)
	excess := max(0, len(p.ended)-maxUnwritten)
	p.ended = p.ended[excess:]
	p.dropped += excess
	if err != nil {
		return err
	}
	p.batched = time.Now()
	if dropped := p.dropped; dropped > 0 {
		p.dropped = 0
		return fmt.Errorf("%d connections are missing from the history, because the store was down too long", dropped)
	}
	return nil
}

func (p *Publisher) publish(ctx context.Context) error {
	record, isDue := p.snapshot()
	if !isDue {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := store.Save(ctx, p.objects, replicaKey(p.name), record); err != nil {
		p.published = time.Time{}
		return err
	}
	p.published = time.Now()
	return nil
}

// heartbeat is how often a replica publishes when nothing has changed.
const heartbeat = 20 * time.Second

func (p *Publisher) snapshot() (record Replica, isDue bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.changed && time.Since(p.published) < heartbeat {
		return Replica{}, false
	}
	p.changed = false
	record = Replica{
		Version:     formatVersion,
		Name:        p.name,
		Updated:     time.Now().UTC(),
		Connections: slices.Clone(p.ended[max(0, len(p.ended)-maxBatch):]),
		Confirmed:   slices.Clone(p.confirmed),
	}
	for open := range p.open {
		record.Connections = append(record.Connections, open.summary)
	}
	return record, true
}
