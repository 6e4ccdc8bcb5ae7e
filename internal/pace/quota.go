package pace

import "time"

// The rate falls by a factor and rises by a constant, so pacers that share a quota tend to equal parts of it.
const (
	cutFactor     = 0.8
	risePerSecond = 0.1
	maxRise       = 0.02 // of the rate, for each success, so that a low rate is not overshot at once
	minRate       = 0.5

	// forgetAfter is when a learned rate expires. By then the account's other users may have gone,
	// and learning it again costs only a few throttled calls.
	forgetAfter = 5 * time.Minute

	// After maxCuts in a row, optional starts are refused for optionalPause.
	maxCuts       = 4
	optionalPause = 10 * time.Second
)

// A Quota is what has been learned of a limit on session starts. It has no I/O, locks or clock.
type Quota struct {
	// Rate is in starts a second. It is zero if no limit is known.
	Rate       float64   `json:"rate"`
	CutsInARow int       `json:"cuts_in_a_row"`
	CutAt      time.Time `json:"cut_at"`
	StartedAt  time.Time `json:"started_at"`
	// NextTurn is kept only for a quota that processes share.
	NextTurn time.Time `json:"next_turn"`
}

// expire also drops a record that is damaged, or that is from before the clock was set back.
func (q *Quota) expire(now time.Time) {
	const longestTurn = time.Duration(float64(time.Second) / minRate)
	if age := now.Sub(q.CutAt); age < 0 || age > forgetAfter || q.Rate < minRate || q.NextTurn.Sub(now) > longestTurn {
		*q = Quota{}
	}
}

// cut lowers the rate, unless that has been done since the throttled attempt began. With none, it starts from guess.
func (q *Quota) cut(now time.Time, before Quota, guess float64) bool {
	if !q.CutAt.Equal(before.CutAt) || q.CutsInARow > before.CutsInARow {
		return false
	}
	if q.Rate == 0 {
		q.Rate = guess
	}
	q.Rate = max(q.Rate*cutFactor, minRate)
	q.CutsInARow++
	q.CutAt = now
	return true
}

func (q *Quota) raise(now time.Time, ceiling float64) {
	if q.Rate != 0 {
		q.Rate = min(q.Rate+min(risePerSecond/q.Rate, maxRise*q.Rate), ceiling)
		q.CutsInARow, q.StartedAt = 0, now
	}
}

func (q *Quota) isBusy(now time.Time) bool {
	return q.CutsInARow >= maxCuts && now.Sub(q.CutAt) < optionalPause
}

// claim takes the next turn if it has come, and otherwise says how far off it is. Nothing is reserved ahead,
// so a process that is stopped or killed holds up no other.
func (q *Quota) claim(now time.Time) (wait time.Duration) {
	if q.Rate == 0 {
		return 0
	}
	if wait = q.NextTurn.Sub(now); wait > 0 {
		return wait
	}
	// A turn that is taken a little late does not delay those after it.
	interval := time.Duration(float64(time.Second) / q.Rate)
	q.NextTurn = now.Add(interval + max(wait, -interval/2))
	return 0
}
