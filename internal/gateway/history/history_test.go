package history

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// flaky is a store whose writes fail while it is down. They take effect all the same if the
// reply is all that is lost.
type flaky struct {
	store.Store
	down, losesReplies bool
}

func (f *flaky) Put(ctx context.Context, key string, content io.ReadSeeker) error {
	if f.down {
		return io.ErrUnexpectedEOF
	}
	if err := f.Store.Put(ctx, key, content); err != nil || !f.losesReplies {
		return err
	}
	return io.ErrUnexpectedEOF
}

func onFakeTime(t *testing.T, test func(*testing.T, *flaky)) {
	synctest.Test(t, func(t *testing.T) { test(t, &flaky{Store: store.Folder(t.TempDir())}) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func logIn(p *Publisher, connection, user, instanceName string) {
	record := p.Open(Summary{Connection: connection, User: user})
	record.OpenedChannel()
	record.Reached(Instance{ID: "i-" + instanceName, Name: instanceName})
}

func logOut(p *Publisher, connection string) {
	for record := range p.open {
		if record.summary.Connection == connection {
			record.Close("left")
		}
	}
}

func wantHistory(t *testing.T, objects store.Store, filter Filter, want string) {
	t.Helper()
	summaries, err := Search(t.Context(), objects, filter)
	must(t, err)
	var got []string
	for _, summary := range summaries {
		got = append(got, summary.Connection+":"+summary.Reason)
	}
	if strings.Join(got, " ") != want {
		t.Errorf("%+v: got %q, want %q", filter, got, want)
	}
}

func TestHistorySelectsByUserInstanceAndTime(t *testing.T) {
	onFakeTime(t, func(t *testing.T, objects *flaky) {
		p := NewPublisher(objects)
		logIn(p, "a", "ann", "Web")
		logIn(p, "b", "bob", "db")
		logIn(p, "c", "ann", "db")
		logOut(p, "a")
		time.Sleep(50 * time.Hour)
		must(t, p.Sync(t.Context()))
		logOut(p, "b")
		must(t, p.Sync(t.Context()))

		for range 2 { // before and after b has moved into a batch
			wantHistory(t, objects, Filter{}, "a:left b:left c:")
			wantHistory(t, objects, Filter{User: "Ann"}, "a:left c:")
			wantHistory(t, objects, Filter{Instance: "web"}, "a:left")
			wantHistory(t, objects, Filter{Instance: "i-db", User: "bob"}, "b:left")
			wantHistory(t, objects, Filter{Since: time.Now().Add(-24 * time.Hour)}, "b:left c:")
			time.Sleep(batchInterval)
			must(t, p.Sync(t.Context()))
		}
	})
}

func TestACrashedReplicasConnectionsStayInTheHistory(t *testing.T) {
	onFakeTime(t, func(t *testing.T, objects *flaky) {
		crashed := NewPublisher(objects)
		logIn(crashed, "a", "ann", "web")
		logIn(crashed, "b", "bob", "web")
		logOut(crashed, "a")
		must(t, crashed.Sync(t.Context()))
		time.Sleep(deadAfter)
		const want = "a:left b:" + reasonSilent
		wantHistory(t, objects, Filter{}, want)

		next := NewPublisher(objects)
		must(t, errors.Join(next.Sync(t.Context()), next.Close(t.Context())))
		wantHistory(t, objects, Filter{}, want)
		if replicas, err := Replicas(t.Context(), objects); len(replicas) > 0 || err != nil {
			t.Errorf("left behind: %v, %v", replicas, err)
		}

		// It had only been cut off from the store.
		logOut(crashed, "b")
		must(t, crashed.Close(t.Context()))
		wantHistory(t, objects, Filter{}, "a:left b:left")
	})
}

func TestAnOutageLosesOnlyWhatPassesTheCapAndSaysSo(t *testing.T) {
	onFakeTime(t, func(t *testing.T, objects *flaky) {
		p := NewPublisher(objects)
		for i := range maxUnwritten + 3 {
			logIn(p, fmt.Sprint(i), "ann", "web")
			logOut(p, fmt.Sprint(i))
		}
		for _, fault := range []*bool{&objects.down, &objects.losesReplies} {
			*fault = true
			if p.Sync(t.Context()) == nil {
				t.Error("the outage went unreported")
			}
			*fault = false
		}
		if err := p.Sync(t.Context()); err == nil || !strings.HasPrefix(err.Error(), "3 connections are missing") {
			t.Errorf("got %v", err)
		}
		summaries, err := Search(t.Context(), objects, Filter{})
		if len(summaries) != maxUnwritten || err != nil {
			t.Errorf("got %d, %v", len(summaries), err)
		}
	})
}

func TestADamagedBatchIsNamedAndTheRestShown(t *testing.T) {
	onFakeTime(t, func(t *testing.T, objects *flaky) {
		must(t, writeBatch(t.Context(), objects, []Summary{{Connection: "a"}}))
		must(t, objects.Put(t.Context(), "history/2000-01-01/120000-x.json", strings.NewReader(`{"version": 2}`)))
		summaries, err := Search(t.Context(), objects, Filter{})
		if len(summaries) != 1 || err == nil || !strings.Contains(err.Error(), "120000-x.json is from a newer") {
			t.Errorf("got %v, %v", summaries, err)
		}
	})
}

func TestNoSilentReplicaIsLeftOutOfATally(t *testing.T) {
	onFakeTime(t, func(t *testing.T, objects *flaky) {
		hadHer := NewPublisher(objects)
		logIn(hadHer, "a", "ann", "web")
		gotHerLater := NewPublisher(objects)
		must(t, errors.Join(hadHer.Sync(t.Context()), gotHerLater.Sync(t.Context())))
		time.Sleep(2 * silentAfter)
		logIn(gotHerLater, "b", "ann", "web")

		tally, err := Count(t.Context(), objects, Order{ID: "1", User: "ann"})
		must(t, err)
		want := Tally{DownWithUser: []string{hadHer.Name()}, DownWithoutUser: []string{gotHerLater.Name()}}
		if fmt.Sprint(tally) != fmt.Sprint(want) {
			t.Errorf("got %+v, want %+v", tally, want)
		}
	})
}

func TestEachOrderArrivesOnce(t *testing.T) {
	onFakeTime(t, func(t *testing.T, objects *flaky) {
		_, err := Give(t.Context(), objects, "long gone")
		must(t, err)
		time.Sleep(time.Hour)
		inbox := NewInbox(objects)
		var operators sync.WaitGroup
		for i := range 8 {
			operators.Go(func() {
				if _, err := Give(t.Context(), objects, fmt.Sprint(i)); err != nil {
					t.Error(err)
				}
			})
		}
		operators.Wait()
		for _, want := range []int{8, 0} {
			if orders, err := inbox.Take(t.Context()); len(orders) != want || err != nil {
				t.Errorf("got %v, %v; want %d orders", orders, err, want)
			}
		}
	})
}
