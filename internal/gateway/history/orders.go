package history

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// A Queue is an object in which operators' commands leave word for the replicas. It is one object, because S3
// charges far less to read one than to list many. It is not signed, since an order can only take access away.
type Queue string

// The queues. They are apart so that an auditor can be allowed to write only the second.
const (
	Orders  Queue = "disconnects/orders.json"
	Notices Queue = "notices/notices.json" // of what has been read or watched
)

// An Order tells every replica what an operator has done, or wants done.
type Order struct {
	ID    string    `json:"id"`
	Given time.Time `json:"given"`
	// Kind is that of its audit event. Before there were others, a disconnection had none.
	Kind audit.Kind `json:"kind,omitempty"`
	// By is who the command says that it was run by.
	By string `json:"by,omitempty"`

	User       string `json:"user"`                 // to disconnect
	Connection string `json:"connection,omitempty"` // to end, or to tell of a watcher
	Instance   string `json:"instance,omitempty"`
	Recording  string `json:"recording,omitempty"`
	Text       string `json:"text,omitempty"`

	// Audited says that some replica's audit log has it.
	Audited bool `json:"audited,omitempty"`
}

// Disconnects reports whether the order ends a user's connections.
func (o Order) Disconnects() bool { return o.Kind == audit.Disconnect || o.Kind == "" }

// Event returns the order's audit event. A queue is not signed, so it cannot name any kind but its own.
func (o Order) Event(from Queue) audit.Event {
	event := audit.Event{
		Kind: o.Kind, Source: "store", Order: o.ID, Given: o.Given, By: o.By,
		Connection: o.Connection, User: o.User, Instance: o.Instance, Recording: o.Recording, Text: o.Text,
	}
	kinds := []audit.Kind{audit.Read, audit.Watch, audit.Search, audit.Migrate}
	if from == Orders {
		event.Kind, kinds = cmp.Or(o.Kind, audit.Disconnect), []audit.Kind{audit.Disconnect, audit.End, audit.Forget}
	}
	for _, text := range []*string{&event.Order, &event.Connection, &event.User, &event.Instance, &event.Recording} {
		*text = fmt.Sprintf("%.256s", *text)
	}
	if !slices.Contains(kinds, event.Kind) {
		event.Kind, event.Reason = audit.Failure, fmt.Sprintf("%s has an order of the unknown kind %.40q", from, o.Kind)
	}
	return event
}

// A Confirmation says that a replica has carried an order out.
type Confirmation struct {
	Order       string `json:"order"`
	Connections int    `json:"connections"`
}

type orderList struct {
	Version int     `json:"version"`
	Orders  []Order `json:"orders"`
}

func (q Queue) load(ctx context.Context, objects store.Store) ([]Order, store.Revision, error) {
	list, revision, err := store.Load[orderList](ctx, objects, string(q), formatVersion)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, store.Absent, nil
	}
	return list.Orders, revision, err
}

// All returns the orders that the queue still has.
func (q Queue) All(ctx context.Context, objects store.Store) ([]Order, error) {
	orders, _, err := q.load(ctx, objects)
	return orders, err
}

// life is how long an order that has been audited waits for a replica that cannot reach the store.
func (q Queue) life() time.Duration {
	if q == Notices {
		return 10 * time.Minute
	}
	return 7 * 24 * time.Hour
}

func (q Queue) update(ctx context.Context, objects store.Store, change func([]Order) []Order) error {
	return store.Retry(func() error {
		orders, revision, err := q.load(ctx, objects)
		if err != nil && revision == store.Absent {
			return err
		}
		// A queue that is damaged is replaced, or nobody could be disconnected until someone had mended it.
		orders = slices.DeleteFunc(orders, func(old Order) bool {
			return (old.Audited || old.Kind == "") && time.Since(old.Given) > q.life()
		})
		content, err := json.Marshal(orderList{formatVersion, change(orders)})
		if err == nil {
			err = bounded.CheckSize(string(q), int64(len(content)), store.MaxSmall)
		}
		if err != nil {
			return err
		}
		return objects.Swap(ctx, string(q), content, revision)
	})
}

// Give stores an order, to which it adds the id and the time.
func (q Queue) Give(ctx context.Context, objects store.Store, order Order) (Order, error) {
	order.ID, order.Given = rand.Text(), time.Now().UTC()
	return order, q.update(ctx, objects, func(orders []Order) []Order { return append(orders, order) })
}

// A Tally is how far an order has got.
type Tally struct {
	Connections int      // that were ended
	Confirmed   int      // replicas
	Waiting     []string // replicas that are alive, and have not confirmed
	// These replicas have stopped reporting, with or without a connection of the user's in their last report.
	DownWithUser, DownWithoutUser []string
}

// Count adds up what the replicas say of an order.
func Count(replicas []Replica, order Order) Tally {
	var tally Tally
	for _, replica := range replicas {
		at := slices.IndexFunc(replica.Confirmed, func(c Confirmation) bool { return c.Order == order.ID })
		switch {
		case at >= 0:
			tally.Confirmed++
			tally.Connections += replica.Confirmed[at].Connections
		case !replica.IsSilent():
			tally.Waiting = append(tally.Waiting, replica.Name)
		case slices.ContainsFunc(replica.Open(), func(open Summary) bool { return open.User == order.User }):
			tally.DownWithUser = append(tally.DownWithUser, replica.Name)
		default:
			tally.DownWithoutUser = append(tally.DownWithoutUser, replica.Name)
		}
	}
	return tally
}

// An Inbox gives a replica each order of a queue once. It belongs to one goroutine.
type Inbox struct {
	queue   Queue
	objects store.Store
	started time.Time
	// done says of each order that has been seen whether this replica has audited it. It is nil until the first read.
	done map[string]bool
}

// NewInbox is for a replica that has just started.
func NewInbox(queue Queue, objects store.Store) *Inbox {
	return &Inbox{queue: queue, objects: objects, started: time.Now()}
}

// callTimeout keeps one hung call from using up the time in which an order must take effect.
const callTimeout = 3 * time.Second

// ClockSkew is how far the operator's clock may be from a replica's.
const ClockSkew = time.Minute

// Take calls obey for each new order, and then audit. It calls only audit for an order from before the replica
// started that no replica has audited. If audit fails, the next call tries that again.
func (in *Inbox) Take(ctx context.Context, obey func(Order), audit func(Order) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	orders, _, err := in.queue.load(ctx, in.objects)
	if err != nil {
		return err
	}
	done, unmarked := map[string]bool{}, false
	for _, order := range orders {
		audited, seen := in.done[order.ID]
		if in.done == nil {
			// Only the first read goes by the clock.
			seen = order.Given.Before(in.started.Add(-ClockSkew))
			audited = (order.Audited || order.Kind == "") && order.Given.Before(in.started)
		}
		if !seen {
			obey(order)
		}
		if !audited {
			auditErr := audit(order)
			audited, err = auditErr == nil, errors.Join(err, auditErr)
		}
		done[order.ID] = audited
		unmarked = unmarked || audited && !order.Audited && order.Kind != ""
	}
	in.done = done
	if !unmarked {
		return err
	}
	return errors.Join(err, in.queue.update(ctx, in.objects, func(orders []Order) []Order {
		for i := range orders {
			orders[i].Audited = orders[i].Audited || done[orders[i].ID]
		}
		return orders
	}))
}
