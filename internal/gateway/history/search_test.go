package history

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"
)

func TestThePagesAddUpToTheSearch(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s site) {
		random, replicas := rand.New(rand.NewPCG(1, 2)), []*Publisher{s.start(s.folder()), s.start(s.folder())}
		var open []*Record
		for i := range 200 {
			open = append(open, logIn(replicas[i%2], fmt.Sprint(i), fmt.Sprint("user", i%3), "web"))
			if at := random.IntN(len(open)); random.IntN(10) > 0 {
				open[at].Close("left")
				open = slices.Delete(open, at, at+1)
			}
			if time.Sleep(20 * time.Second); i%3 == 0 {
				must(t, s.sync(replicas[i%2]))
			}
		}
		must(t, errors.Join(s.sync(replicas[0]), s.sync(replicas[1])))
		window := Filter{Since: time.Now().Add(-40 * time.Minute), Until: time.Now().Add(-10 * time.Minute)}
		for _, filter := range []Filter{{}, {Only: "user1"}, window} {
			whole, err := Search(t.Context(), s.reader, filter, 1000)
			must(t, err)
			var paged []Summary
			for before := (*Summary)(nil); len(paged) < len(whole.Connections); before = &paged[0] {
				page, err := Browse(t.Context(), s.reader, filter, before, 7)
				if err != nil || len(page.Connections) == 0 || page.Newer != len(paged) ||
					len(page.Starts) != len(whole.Connections) {
					t.Fatalf("after %d of %d: %+v, %v", len(paged), len(whole.Connections), page, err)
				}
				paged = append(page.Connections, paged...)
			}
			if len(paged) < 50 || !reflect.DeepEqual(paged, whole.Connections) {
				t.Errorf("%+v: the pages have %d connections, and the search %d", filter, len(paged), len(whole.Connections))
			}
		}
	})
}

func TestFindGivesTheWholeConnectionWhateverTheHint(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s site) {
		p, began := s.start(s.folder()), time.Now()
		long := logIn(p, "long", "ann", "web")
		for day := range 90 {
			if day < 3 {
				long.Did(Action{Command: fmt.Sprint("day ", day)})
			} else if day == 3 {
				long.Close("left")
			}
			logIn(p, fmt.Sprint(day), "bob", "db").Close("left")
			time.Sleep(24 * time.Hour)
			must(t, s.sync(p))
		}
		for _, near := range []time.Time{began, began.Add(50 * time.Hour), began.AddDate(-1, 0, 0), time.Now()} {
			found, err := Find(t.Context(), s.reader, "long", near, 1, 1)
			must(t, err)
			if found == nil || found.Reason != "left" || found.ActionCount != 3 || len(found.Gaps) > 0 ||
				len(found.Actions) != 1 || found.Actions[0].Command != "day 1" {
				t.Errorf("near %s: %+v", near, found)
			}
		}
		if found, err := Find(t.Context(), s.reader, "other", time.Now(), 0, 1); found != nil || err != nil {
			t.Errorf("got %+v and %v", found, err)
		}
	})
}

func TestFindReadsUpToAnEndThatIsInTheLastBatch(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s site) {
		p, began := s.start(s.folder()), time.Now()
		long := logIn(p, "long", "ann", "web")
		for range 18 {
			long.Did(Action{Command: "uptime"})
			time.Sleep(10 * time.Minute)
			must(t, s.sync(p))
		}
		long.Close("left")
		must(t, p.Close(t.Context()))
		time.Sleep(48 * time.Hour)
		if found, err := Find(t.Context(), s.reader, "long", began, 0, 1); err != nil || found.ActionCount != 18 ||
			len(found.Gaps) > 0 {
			t.Errorf("got %+v and %v", found, err)
		}
		last, err := s.List(t.Context(), lastPrefix)
		must(t, errors.Join(err, s.Delete(t.Context(), last[0].Key)))
		if _, err := Find(t.Context(), s.reader, "long", began, 0, 1); !errors.As(err, new(Gap)) {
			t.Errorf("with its batch removed: %v", err)
		}
	})
}
