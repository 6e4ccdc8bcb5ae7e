package history

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

const (
	// fullBatch is the size at which a batch is closed early, since each report repeats all of it.
	fullBatch = 512 << 10
	// maxUnwritten bounds memory while no batch can be written to the disk.
	maxUnwritten = 32 << 20
)

// A Publisher writes one run's connections to the store. Keep belongs to one goroutine, Sync to one, and Close
// follows both. The other methods, and a Record's, may be called at any time, and never wait for the store.
type Publisher struct {
	records *signed.Store
	name    string

	mu         sync.Mutex // guards this group
	journal    *journal
	journalErr error // since the last Sync
	noted      time.Time
	open       map[*Record]struct{}
	confirmed  []Confirmation
	config     ConfigStatus
	changed    bool
	// These are the batch that is being filled.
	number  int
	from    time.Time
	queued  []Summary
	actions []Action
	size    int
	dropped int

	published time.Time
	archived  time.Time
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9-]`)

// NewPublisher returns the publisher of a replica that has just started. Each run has a name of its own.
func NewPublisher(records *signed.Store) (*Publisher, error) {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	name := notInName.ReplaceAllString(host, "") + "-" + strings.ToLower(rand.Text()[:6])
	p := &Publisher{
		records: records, name: name, journal: journalOf(records, name), open: map[*Record]struct{}{},
		number: 1, from: time.Now().UTC(), noted: time.Now(),
	}
	if err := p.journal.lock(); err != nil {
		return nil, err
	}
	if err := p.journal.replace(p.batchLocked(nil, nil)); err != nil {
		p.journal.release()
		return nil, err
	}
	return p, nil
}

// Name returns the run's name.
func (p *Publisher) Name() string { return p.name }

func (p *Publisher) batchLocked(connections []Summary, actions []Action) Batch {
	return Batch{
		Version: formatVersion, Replica: p.name, Number: p.number, From: p.from, Until: time.Now().UTC(),
		Dropped: p.dropped, Connections: append([]Summary{}, connections...), Actions: actions,
	}
}

// pendingLocked returns the batch that is being filled, with the open connections.
func (p *Publisher) pendingLocked() Batch {
	batch := p.batchLocked(p.queued, slices.Clip(p.actions))
	for open := range p.open {
		batch.Connections = append(batch.Connections, open.summary)
	}
	return batch
}

// noteLocked writes to the journal. It comes before the audit log's line, so that history has all that the log has.
func (p *Publisher) noteLocked(connections []Summary, actions []Action) {
	p.noted = time.Now()
	if err := p.journal.append(p.batchLocked(connections, actions)); err != nil {
		p.journalErr = err
	}
}

func (p *Publisher) queueLocked(summary Summary) {
	if p.makeRoomLocked(summary.size()) {
		p.queued = append(p.queued, summary)
	}
}

// size is about that of the summary's JSON.
func (s Summary) size() int { return 400 + 200*len(s.Instances) + 24*len(s.Recordings) }

func (p *Publisher) makeRoomLocked(size int) bool {
	if p.size+size > maxUnwritten {
		p.dropped++
		return false
	}
	p.size += size
	return true
}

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

// SetConfig tells the operator which configuration is in force here.
func (p *Publisher) SetConfig(status ConfigStatus) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.config, p.changed = status, true
}

// PollInterval is how often a replica looks for orders, and publishes what has changed.
const PollInterval = 2 * time.Second

// batchInterval gathers connections into few objects, so that history is quick to read.
const batchInterval = 5 * time.Minute

// Keep closes the batch if that is due, and finishes the journals of runs that have died. It uses only the disk.
func (p *Publisher) Keep() error {
	p.mu.Lock()
	isDue := p.size >= fullBatch || p.size > 0 && time.Since(p.from) >= batchInterval
	if len(p.open) > 0 && time.Since(p.noted) >= heartbeat {
		p.noteLocked(nil, nil) // After a crash, this says how long they lasted.
	}
	err := p.journalErr
	p.journalErr = nil
	p.mu.Unlock()
	if isDue {
		err = errors.Join(err, p.closeBatch(false))
	}
	return errors.Join(err, p.eachDead(p.finish))
}

// Sync writes to the store whatever is due. What it cannot write is kept for the next call.
func (p *Publisher) Sync(ctx context.Context) error {
	if err := errors.Join(p.records.Upload(ctx), p.publish(ctx)); err != nil {
		return err
	}
	if err := p.eachDead(func(dead *journal) error { return p.retire(ctx, dead) }); err != nil {
		return err
	}
	if time.Since(p.archived) < deadAfter {
		return nil
	}
	p.archived = time.Now()
	return archiveDead(ctx, p.records)
}

// Close writes the rest, once every connection has ended. If that fails, the next run in the state folder does it.
func (p *Publisher) Close(ctx context.Context) error {
	defer p.journal.release()
	if err := errors.Join(p.closeBatch(true), p.records.Upload(ctx)); err != nil {
		return err
	}
	return p.retire(ctx, p.journal)
}

func (p *Publisher) closeBatch(last bool) error {
	p.mu.Lock()
	batch, size := p.batchLocked(p.queued, slices.Clip(p.actions)), p.size
	p.mu.Unlock()
	batch.Last = last
	if err := p.records.Queue(batch.Key(batch.Until), batch); err != nil {
		return err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.queued = slices.Clone(p.queued[len(batch.Connections):])
	p.actions = slices.Clone(p.actions[len(batch.Actions):])
	p.size, p.dropped = p.size-size, p.dropped-batch.Dropped
	p.number, p.from, p.changed = p.number+1, batch.Until, true
	next := p.pendingLocked()
	next.Last = last
	return p.journal.replace(next)
}

// Rescue takes into the store what dead runs have left in a state folder, where no new run will.
func Rescue(ctx context.Context, records *signed.Store) error {
	p := &Publisher{records: records}
	retire := func(dead *journal) error { return p.retire(ctx, dead) }
	return errors.Join(p.eachDead(p.finish), records.Upload(ctx), p.eachDead(retire))
}

// eachDead visits, under their locks, the journals of the runs that have died in this state folder.
func (p *Publisher) eachDead(visit func(*journal) error) (err error) {
	for _, other := range listJournals(p.records) {
		if other.run == p.name {
			continue
		}
		if lockErr := other.lock(); lockErr != nil {
			if !errors.Is(lockErr, statedir.ErrLocked) {
				err = errors.Join(err, lockErr)
			}
			continue
		}
		if visitErr := visit(other); !errors.Is(visitErr, fs.ErrNotExist) {
			err = errors.Join(err, visitErr)
		}
		other.release()
	}
	return err
}

// finish makes a dead run's last batch. A journal that says Last has been through this.
func (p *Publisher) finish(dead *journal) error {
	batch, err := dead.read()
	if err != nil || batch.Last {
		return err
	}
	batch.Last = true
	batch.endOpen()
	if err := p.records.Queue(batch.Key(time.Now()), batch); err != nil {
		return err
	}
	batch.Number, batch.Connections, batch.Actions, batch.Dropped = batch.Number+1, nil, nil, 0
	return dead.replace(batch)
}

// retire removes the report and the journal of a run whose last batch has been made.
func (p *Publisher) retire(ctx context.Context, over *journal) error {
	if batch, err := over.read(); err != nil || !batch.Last {
		return err
	}
	if err := errors.Join(p.records.Upload(ctx), ctx.Err()); err != nil {
		return err
	}
	if err := p.records.Shared.Delete(ctx, replicaKey(over.run)); err != nil {
		return err
	}
	over.closeFile()
	return os.Remove(over.path())
}

// writeTimeout allows for a busy replica's report, which has a few megabytes.
const writeTimeout = 15 * time.Second

func (p *Publisher) publish(ctx context.Context) error {
	report, isDue := p.snapshot()
	if !isDue {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := p.records.Save(ctx, replicaKey(p.name), report); err != nil {
		p.published = time.Time{}
		return err
	}
	p.published = time.Now()
	return nil
}

// heartbeat is how often a replica publishes when nothing has changed.
const heartbeat = 20 * time.Second

func (p *Publisher) snapshot() (report Replica, isDue bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.changed && time.Since(p.published) < heartbeat {
		return Replica{}, false
	}
	p.changed = false
	batch := p.pendingLocked()
	return Replica{
		Batch: batch, Name: p.name, Updated: batch.Until, Confirmed: slices.Clone(p.confirmed), Config: p.config,
	}, true
}
