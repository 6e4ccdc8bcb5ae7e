package gateway

import (
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
)

// startLogins has ann ask for logins all at once, each of which runs a command.
func (f *fixture) startLogins(count int) *sync.WaitGroup {
	var logins sync.WaitGroup
	for range count {
		client := f.connect(webRoute, f.ann)
		logins.Go(func() {
			session, err := client.NewSession()
			if err == nil {
				err = session.Run("echo hello")
			}
			if err != nil {
				f.t.Errorf("a login failed: %v", err)
			}
		})
	}
	return &logins
}

// bobsWaits returns how long each of some tunnels took to open, shortest first.
func (f *fixture) bobsWaits() []time.Duration {
	client := f.connect("bob", f.bob)
	var waits []time.Duration
	for range 7 {
		time.Sleep(3 * time.Second)
		began := time.Now()
		f.tunnel(client, "web-1:7")
		waits = append(waits, time.Since(began))
	}
	slices.Sort(waits)
	return waits
}

func TestUsersTakeTurnsAtTheRateThatAWSAllows(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		const turn = time.Second / 3
		f.aws.quota = rate.NewLimiter(3, 3)
		began := time.Now()
		logins := f.startLogins(120)
		waits := f.bobsWaits()
		if waits[len(waits)/2] > turn || waits[len(waits)-1] > 3*turn {
			t.Errorf("bob waited %v", waits)
		}
		logins.Wait()
		if took := time.Since(began); took > 150*turn {
			t.Errorf("127 sessions took %v", took)
		}
	})
}

func TestUsersTakeTurnsAtTheConfiguredRate(t *testing.T) {
	run(t, baseRules+"limits: {sessions_per_second: 3}", func(t *testing.T, f *fixture) {
		logins := f.startLogins(120)
		if waits := f.bobsWaits(); waits[len(waits)-1] > time.Second/3+time.Millisecond {
			t.Errorf("bob waited %v", waits)
		}
		logins.Wait()
	})
}

func TestEndlessThrottlingIsExplainedAndSlowsNoOtherAccount(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		f.aws.quota = rate.NewLimiter(0, 0)
		if _, err := f.connect("bob", f.bob).Dial("tcp", "web-1:7"); err == nil {
			t.Fatal("the tunnel opened")
		}
		contains(t, f.last(audit.Failure).Reason, "AWS allows too few new sessions")
		quota := f.gateway.access.Limits.Quota
		equal(t, "the throttled rate", quota("111122223333", "eu-west-1").Rate(), 0.5)
		equal(t, "another account's", quota("444455556666", "eu-west-1").Rate(), 0)
		equal(t, "another region's", quota("111122223333", "us-east-1").Rate(), 0)
	})
}
