package limits

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
)

func newLimits(t *testing.T) *Limits {
	t.Helper()
	cfg, err := config.Parse([]byte("listen: :22\nstate_dir: s\naudit_log: a\n"))
	if err != nil {
		t.Fatal(err)
	}
	return New(func() *config.Config { return cfg })
}

func TestUsersWhoHaveGoneAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rates userRates
		if !rates.of("slow", 1e-6, 1).Allow() {
			t.Error("the first was refused")
		}
		for user := range 1000 {
			rates.of(fmt.Sprint(user), 1, 1).Allow()
			time.Sleep(time.Second)
		}
		if len(rates.limiters) > minSweep {
			t.Errorf("%d users are remembered", len(rates.limiters))
		}
		if rates.of("slow", 1e-6, 1).Allow() {
			t.Error("the second was allowed")
		}
	})
}

func TestUsersWhoseTransfersHaveEndedAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimits(t)
		for user := range 1000 {
			l.FileEvents(fmt.Sprint(user)).Reserve()
			time.Sleep(time.Second)
		}
		if remembered := len(l.fileEventsByUser.limiters); remembered > minSweep {
			t.Errorf("%d users are remembered", remembered)
		}
	})
}

func TestASourceIsForgottenAfterItsLastHandshake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimits(t)
		var handshakes sync.WaitGroup
		for range 50 {
			handshakes.Go(func() {
				release, ok := l.AwaitHandshake(t.Context(), "127.0.0.1")
				if !ok {
					t.Error("a handshake was refused")
					return
				}
				time.Sleep(time.Second)
				release()
			})
		}
		handshakes.Wait()
		if remembered := len(l.handshakesBySource.queues); remembered != 0 {
			t.Errorf("%d sources are remembered", remembered)
		}
	})
}
