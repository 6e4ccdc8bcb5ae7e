package pace

const (
	// CrawlSpeed is in bytes a second, and above the 10 KB/s at which the agent resends lost frames.
	CrawlSpeed = 32 << 10

	// keptSpeed is the fraction of the best per-session speed below which more sessions will not help.
	keptSpeed = 0.6
	// risingSpeed marks an upload that is still speeding up. Measured then, it would get too many sessions.
	risingSpeed = 1.2
	// enoughSpeed ends the growth: the window that the sessions share, which bounds our memory,
	// could not keep more of them busy.
	enoughSpeed = 64e6
	// factor reaches sixteen sessions in two steps.
	factor = 4
)

// An Autoscaler decides when more parallel sessions would speed up one transfer. Each costs a StartSession call,
// a CloudTrail event and a process on the instance. Its zero value is ready to use.
type Autoscaler struct{ bestSpeed float64 }

// Sessions returns how many sessions to have, which is never fewer than there are. speed is that
// of the average one over a few ticks in which their number was steady, and latest over the last tick.
func (a *Autoscaler) Sessions(have int, speed, latest float64) int {
	if latest > risingSpeed*speed {
		return have
	}
	a.bestSpeed = max(a.bestSpeed, speed)
	if speed < CrawlSpeed || speed < keptSpeed*a.bestSpeed {
		return have
	}
	return max(have, min(factor*have, int(enoughSpeed/a.bestSpeed)))
}
