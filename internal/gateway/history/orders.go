package history

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// All orders are in one object, because S3 charges far less to read one than to list many.
const ordersKey = "disconnects/orders.json"

// An Order tells every replica to end a user's connections.
type Order struct {
	ID    string    `json:"id"`
	User  string    `json:"user"`
	Given time.Time `json:"given"`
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

func loadOrders(ctx context.Context, objects store.Store) ([]Order, store.Revision, error) {
	list, revision, err := store.Load[orderList](ctx, objects, ordersKey, formatVersion)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, store.Absent, nil
	}
	return list.Orders, revision, err
}

// Orders returns the orders of at least the last week.
func Orders(ctx context.Context, objects store.Store) ([]Order, error) {
	orders, _, err := loadOrders(ctx, objects)
	return orders, err
}

// orderLife is how long an order waits for a replica that cannot reach the store.
const orderLife = 7 * 24 * time.Hour

// Give stores an order to disconnect a user.
func Give(ctx context.Context, objects store.Store, user string) (Order, error) {
	order := Order{ID: rand.Text(), User: user, Given: time.Now().UTC()}
	return order, store.Retry(func() error {
		orders, revision, err := loadOrders(ctx, objects)
		if err != nil {
			return err
		}
		orders = slices.DeleteFunc(orders, func(old Order) bool { return time.Since(old.Given) > orderLife })
		content, err := json.Marshal(orderList{formatVersion, append(orders, order)})
		if err != nil {
			return err
		}
		return objects.Swap(ctx, ordersKey, content, revision)
	})
}

// A Tally is how far an order has got.
type Tally struct {
	Connections int      // that were ended
	Confirmed   int      // replicas
	Waiting     []string // replicas that are alive, and have not confirmed
	// These replicas have stopped reporting, with or without a connection of the user's in their last report.
	DownWithUser, DownWithoutUser []string
}

// Count reads what the replicas say of an order.
func Count(ctx context.Context, objects store.Store, order Order) (Tally, error) {
	replicas, err := Replicas(ctx, objects)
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
	return tally, err
}

// An Inbox gives a replica each order once. It belongs to one goroutine.
type Inbox struct {
	objects store.Store
	started time.Time
	seen    map[string]bool // nil until the first successful read
}

// NewInbox is for a replica that has just started.
func NewInbox(objects store.Store) *Inbox { return &Inbox{objects: objects, started: time.Now()} }

// callTimeout keeps one hung call from using up the time in which an order must take effect.
const callTimeout = 3 * time.Second

// clockSkew is how far the operator's clock may be from a replica's.
const clockSkew = time.Minute

// Take returns the orders that are new. Only the first read goes by the clock, to pass over
// those from before the replica started.
func (in *Inbox) Take(ctx context.Context) (fresh []Order, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	orders, _, err := loadOrders(ctx, in.objects)
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, order := range orders {
		seen[order.ID] = true
		isOld := in.seen[order.ID] || in.seen == nil && order.Given.Before(in.started.Add(-clockSkew))
		if !isOld {
			fresh = append(fresh, order)
		}
	}
	in.seen = seen
	return fresh, nil
}
