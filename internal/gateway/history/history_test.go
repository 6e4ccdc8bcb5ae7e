package history

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed/signedtest"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store/storetest"
)

// A site is a bucket. Each replica, and the reader, has a state folder of its own.
type site struct {
	*storetest.Remote
	t      *testing.T
	reader *signed.Store
}

func onFakeTime(t *testing.T, test func(*testing.T, site)) {
	synctest.Test(t, func(t *testing.T) {
		s := site{Remote: storetest.NewRemote(t), t: t}
		s.reader = s.folder()
		_, err := s.reader.Begin(t.Context(), func(context.Context) ([]signed.Mark, error) { return nil, nil })
		must(t, err)
		test(t, s)
	})
}

func (s site) folder() *signed.Store { return signedtest.NewStore(s.Remote, s.t.TempDir()) }

func (s site) start(folder *signed.Store) *Publisher {
	p, err := NewPublisher(folder)
	must(s.t, err)
	return p
}

func (s site) sync(p *Publisher) error { return errors.Join(p.Keep(), p.Sync(s.t.Context())) }

func crash(p *Publisher) { p.journal.release() }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func logIn(p *Publisher, connection, user, instanceName string) *Record {
	time.Sleep(time.Millisecond)
	record := p.Open(Summary{Connection: connection, User: user})
	record.OpenedChannel()
	record.Reached(Instance{ID: "i-" + instanceName, Name: instanceName})
	return record
}

// want checks the connections, and that there is one gap with some words, or else none.
func (s site) want(filter Filter, want, gap string) {
	s.t.Helper()
	found, err := Search(s.t.Context(), s.reader, filter, 1e6)
	must(s.t, err)
	var got []string
	for _, summary := range found.Connections {
		got = append(got, summary.Connection+":"+summary.Reason)
	}
	hasGap := len(found.Gaps) == 1 && strings.Contains(found.Gaps[0].Cause, gap)
	if strings.Join(got, " ") != want || gap == "" && len(found.Gaps) > 0 || gap != "" && !hasGap {
		s.t.Errorf("%+v: got %q and %v, want %q and %q", filter, got, found.Gaps, want, gap)
	}
}

func TestHistorySelectsByUserInstanceAndTime(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s site) {
		p := s.start(s.folder())
		a, b := logIn(p, "a", "ann@example.com", "Web"), logIn(p, "b", "bob", "db")
		a.Close("left")
		time.Sleep(50 * time.Hour)
		logIn(p, "c", "ann@example.com", "db")
		must(t, s.sync(p))
		b.Close("left")
		must(t, s.sync(p))

		for range 2 { // before and after b has moved into a batch
			s.want(Filter{}, "a:left b:left c:", "")
			s.want(Filter{User: "Ann"}, "a:left c:", "")
			s.want(Filter{Instance: "web"}, "a:left", "")
			s.want(Filter{Instance: "i-db", User: "bob"}, "b:left", "")
			s.want(Filter{Since: time.Now().Add(-24 * time.Hour)}, "b:left c:", "")
			s.want(Filter{Since: time.Now().Add(-30 * time.Hour), Until: time.Now().Add(-24 * time.Hour)}, "b:left", "")
			time.Sleep(batchInterval)
			must(t, s.sync(p))
		}
	})
}

func TestAnInstanceIsFoundByWhatUsersType(t *testing.T) {
	current := Instance{ID: "i-1", Name: "Web.01", Account: "prod", AWSAccount: "444", Region: "eu-west-1", OSUser: "root"}
	old := current
	old.Account = ""
	for name, want := range map[string]bool{
		"i-1": true, "i-1.prod": true, "web.01": true, "WEB.01.PROD.ssm": true, "any.web.01.eu-west-1.prod": true,
		"root+web.01.eu-west-1": true, "+i-1": true, "web.01.444": true, "web.*": true, "root@web.01.prod": true,
		"web": false, "web.01.dev": false, "web.01.us-east-1": false, "ubuntu+web.01": false, "web.01.prdo": false,
	} {
		filter := Filter{Instance: name, Accounts: map[string]string{"prod": "444", "dev": ""}}
		if filter.SelectsInstance(current) != want || filter.SelectsInstance(old) != want || filter.Check() != nil {
			t.Errorf("%s: want %t", name, want)
		}
	}
	for _, name := range []string{"asg:Web", "Env=prod", "10.0.0.1", "ip-10-0-0-1.ec2.internal", "i-038ffff682123e08"} {
		filter := Filter{Instance: name}
		if !filter.SelectsInstance(Instance{Target: name}) || filter.Check() == nil {
			t.Errorf("%s is missed, or passes for a whole answer", name)
		}
	}
}

func TestAReplicaThatIsLostLeavesAGapUntilItComesBack(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s site) {
		cutOff := s.start(s.folder())
		logIn(cutOff, "a", "ann", "web").Close("left")
		b := logIn(cutOff, "b", "bob", "web")
		must(t, s.sync(cutOff))
		time.Sleep(deadAfter)
		const want = "a:left b:" + reasonSilent
		s.want(Filter{}, want, "has died")

		next := s.start(s.folder())
		must(t, errors.Join(s.sync(next), next.Close(t.Context())))
		s.want(Filter{}, want, "stopped reporting")
		time.Sleep(time.Minute)
		s.want(Filter{Since: time.Now()}, "", "")
		if replicas, err := Replicas(t.Context(), s.reader); len(replicas) > 0 || err != nil {
			t.Errorf("left behind: %v, %v", replicas, err)
		}

		b.Close("left")
		must(t, cutOff.Close(t.Context()))
		s.want(Filter{}, "a:left b:left", "")
	})
}

func TestHistorySurvivesAnOutageThatEndsInAStopOrACrash(t *testing.T) {
	for end, want := range map[string]string{"stop": "left", "crash": reasonSilent} {
		onFakeTime(t, func(t *testing.T, s site) {
			folder := s.folder()
			p := s.start(folder)
			must(t, s.sync(p))
			s.Down.Store(true)
			logIn(p, "a", "ann", "web").Close("left")
			time.Sleep(batchInterval)
			if s.sync(p) == nil {
				t.Error("the outage went unreported")
			}
			b := logIn(p, "b", "bob", "db")
			if end == "crash" {
				crash(p)
			} else if b.Close("left"); p.Close(t.Context()) == nil {
				t.Error("the stop did not report what it left")
			}

			s.Down.Store(false)
			s.want(Filter{}, "", "cannot reach the store")
			must(t, s.sync(s.start(folder)))
			s.want(Filter{}, "a:left b:"+want, "")
			s.want(Filter{Instance: "db"}, "b:"+want, "")
			if replicas, _ := Replicas(t.Context(), s.reader); len(replicas) != 1 {
				t.Errorf("after a %s there are %d replicas", end, len(replicas))
			}
		})
	}
}

func TestOnItsOwnMachineHistoryHasAConnectionAtOnce(t *testing.T) {
	onFakeTime(t, func(_ *testing.T, s site) {
		logIn(s.start(s.reader), "a", "ann", "web")
		s.want(Filter{Instance: "web"}, "a:", "")
	})
}

func TestAConnectionKeepsAllThatItReached(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s site) {
		p := s.start(s.folder())
		record := logIn(p, "a", "ann", "first")
		for i := range maxListed + 1 {
			record.Reached(Instance{ID: fmt.Sprint("i-", i)})
		}
		time.Sleep(batchInterval)
		must(t, s.sync(p))
		record.Close("left")
		must(t, p.Close(t.Context()))
		for _, name := range []string{"first", fmt.Sprint("i-", maxListed)} {
			found, err := Search(t.Context(), s.reader, Filter{Instance: name}, 1)
			all := found.Connections
			if err != nil || len(all) != 1 || len(all[0].Instances) != maxListed+2 || all[0].Reason != "left" {
				t.Errorf("%s: got %d connections, %v", name, len(all), err)
			}
		}
	})
}

func TestEachMissingBatchIsAGap(t *testing.T) {
	for removed, gap := range []string{"up to 1", "2 to 2", "after 2"} {
		onFakeTime(t, func(t *testing.T, s site) {
			p, left := s.start(s.folder()), []string{"a:left", "b:left", "c:left"}
			for _, connection := range []string{"a", "b"} {
				logIn(p, connection, "ann", "web").Close("left")
				time.Sleep(batchInterval)
				must(t, s.sync(p))
			}
			logIn(p, "c", "ann", "web").Close("left")
			must(t, p.Close(t.Context()))
			keys, err := s.reader.Names(t.Context(), Prefix)
			must(t, errors.Join(err, s.Delete(t.Context(), keys[removed])))
			s.want(Filter{}, strings.Join(slices.Delete(left, removed, removed+1), " "), gap)
		})
	}
}

func TestARunThatWasRemovedIsAGapForAQuestionThatBeginsAfterItsStart(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s site) {
		run := func(connection string) (during time.Time) {
			p := s.start(s.folder())
			_, err := KeepChange(p.records, Change{Replica: p.Name(), Digest: "d"}, "")
			must(t, errors.Join(err, s.sync(p)))
			time.Sleep(48 * time.Hour)
			during = time.Now()
			logIn(p, connection, "ann", "web").Close("left")
			must(t, p.Close(t.Context()))
			return during
		}
		run("a")
		filter := Filter{Since: run("b")}
		s.want(filter, "b:left", "")
		keys, err := s.reader.Names(t.Context(), Prefix)
		must(t, errors.Join(err, s.Delete(t.Context(), keys[1])))
		s.want(filter, "", "batches are missing")
	})
}

func TestAConnectionIsFoundUntilTheMomentOfACrash(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s site) {
		folder := s.folder()
		p := s.start(folder)
		logIn(p, "a", "ann", "web")
		time.Sleep(heartbeat - time.Second)
		must(t, s.sync(p))
		crash(p)
		filter := Filter{Since: time.Now()}
		time.Sleep(time.Hour)
		must(t, s.sync(s.start(folder)))
		s.want(filter, "a:"+reasonSilent, "")
	})
}

func TestAReportThatMissesAHeartbeatIsAGap(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s site) {
		must(t, s.sync(s.start(s.folder())))
		time.Sleep(heartbeat + PollInterval)
		s.want(Filter{}, "", "")
		time.Sleep(heartbeat / 2)
		s.want(Filter{}, "", "cannot reach the store")
	})
}

func TestADiskThatFailsLosesOnlyWhatPassesTheCapAndSaysSo(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s site) {
		folder := s.folder()
		p, obstacle := s.start(folder), folder.StateDir+"/"+signed.OutboxFolder
		must(t, os.WriteFile(obstacle, nil, 0o600))
		logIn(p, "a", "ann", "web").Close("left")
		p.size = maxUnwritten
		logIn(p, "b", "ann", "web").Close("left")
		if p.Keep() == nil {
			t.Error("the failure went unreported")
		}
		must(t, errors.Join(os.Remove(obstacle), s.sync(p)))
		s.want(Filter{}, "a:left", "disk could not be written")
	})
}

func TestABatchThatCannotBeBelievedIsNamedAndTheRestShown(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s site) {
		p := s.start(s.folder())
		logIn(p, "a", "ann", "web").Close("left")
		must(t, p.Close(t.Context()))
		must(t, s.reader.Save(t.Context(), "history/2000-01-01/120000-x.json", Batch{Version: 2}))
		must(t, s.Put(t.Context(), "history/2000-01-01/120000-y.json", strings.NewReader(`{"version":1,"connections":[{}]}`)))
		found, err := Search(t.Context(), s.reader, Filter{}, 10)
		text := fmt.Sprint(err)
		if len(found.Connections) != 1 || !strings.Contains(text, "x.json is from a newer") ||
			!strings.Contains(text, "y.json has no sig") {
			t.Errorf("got %v, %v", found.Connections, err)
		}
	})
}

func TestAStoreThatWasNeverUsedIsAnError(t *testing.T) {
	_, err := Search(t.Context(), signedtest.NewStore(storetest.NewRemote(t), t.TempDir()), Filter{}, 10)
	if !errors.Is(err, ErrNeverUsed) {
		t.Errorf("got %v", err)
	}
}

func TestNoSilentReplicaIsLeftOutOfATally(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s site) {
		hadHer, gotHerLater := s.start(s.folder()), s.start(s.folder())
		logIn(hadHer, "a", "ann", "web")
		must(t, errors.Join(s.sync(hadHer), s.sync(gotHerLater)))
		time.Sleep(2 * silentAfter)
		logIn(gotHerLater, "b", "ann", "web")

		replicas, err := Replicas(t.Context(), s.reader)
		must(t, err)
		want := Tally{DownWithUser: []string{hadHer.Name()}, DownWithoutUser: []string{gotHerLater.Name()}}
		if tally := Count(replicas, Order{ID: "1", User: "ann"}); fmt.Sprint(tally) != fmt.Sprint(want) {
			t.Errorf("got %+v, want %+v", tally, want)
		}
	})
}

func TestEachOrderIsObeyedOnceAndAuditedEvenIfNoReplicaRan(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s site) {
		give := func(user string) {
			if _, err := Orders.Give(t.Context(), s, Order{Kind: audit.Disconnect, User: user}); err != nil {
				t.Error(err)
			}
		}
		want := func(inbox *Inbox, failure error, wantObeyed, wantAudited int) {
			t.Helper()
			obeyed, audited := 0, 0
			err := inbox.Take(t.Context(), func(Order) { obeyed++ }, func(Order) error {
				audited++
				return failure
			})
			if obeyed != wantObeyed || audited != wantAudited || !errors.Is(err, failure) {
				t.Errorf("obeyed %d, audited %d, %v", obeyed, audited, err)
			}
		}
		give("long gone")
		time.Sleep(30 * 24 * time.Hour)
		inbox := NewInbox(Orders, s)
		var operators sync.WaitGroup
		for i := range 8 {
			operators.Go(func() { give(fmt.Sprint(i)) })
		}
		operators.Wait()
		want(inbox, os.ErrClosed, 8, 9)
		want(inbox, nil, 0, 9)
		want(inbox, nil, 0, 0)
		time.Sleep(time.Hour)
		want(NewInbox(Orders, s), nil, 0, 0)
	})
}

func TestANoticeCannotPassForAnotherKindOfEvent(t *testing.T) {
	for _, kind := range []audit.Kind{audit.Disconnect, audit.Stop, audit.Login, ""} {
		if event := (Order{Kind: kind}).Event(Notices); event.Kind != audit.Failure {
			t.Errorf("%q became %q", kind, event.Kind)
		}
	}
}
