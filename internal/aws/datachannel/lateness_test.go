package datachannel

import (
	"testing"
	"time"
)

func TestLatenessDoesNotTrustTheAgentsClock(t *testing.T) {
	const day = 24 * time.Hour
	ours := time.Unix(1e9, 0)
	agents := time.Unix(5e8, 0)
	for name, test := range map[string]struct {
		// These are the times that have passed on each clock since the first frame.
		ours, agents time.Duration
		acknowledged bool
		late         bool
	}{
		"prompt":                     {ours: time.Minute, agents: time.Minute},
		"two seconds late":           {ours: time.Minute + 2*time.Second, agents: time.Minute, late: true},
		"a day's drift":              {ours: day + 4*time.Second, agents: day},
		"our machine slept":          {ours: time.Minute, agents: day},
		"the agent's clock set back": {ours: time.Minute, agents: -day, acknowledged: true},
	} {
		var l lateness
		l.newFrame(agents, ours)
		created := agents.Add(test.agents)
		now := ours.Add(test.ours)
		if test.acknowledged {
			l.calibrate(created, now)
		}
		l.newFrame(created, now)
		if l.mayLackTail(now) != test.late || l.mayLackTail(now.Add(lateMemory)) {
			t.Errorf("%s: %+v", name, l)
		}
	}
}
