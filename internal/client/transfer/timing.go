package transfer

import (
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

const (
	// tick is how often the sessions' speeds are sampled.
	tick = 100 * time.Millisecond

	// firstPatience is how long a session may crawl before it is replaced. It doubles up to
	// maxPatience while new sessions do no better.
	firstPatience = 2 * time.Second
	maxPatience   = time.Minute

	// loginBudget is what logins that share one core may take together. Each runs Instance
	// Connect's script twice, and one run that takes 5 s is a denial.
	loginBudget = 4 * time.Second

	// subsystemTimeout allows for login scripts that are slow.
	subsystemTimeout = time.Minute

	// partingTime lets small files that are under way finish after an interrupt.
	partingTime = 500 * time.Millisecond

	// checkpointInterval is the most of a large file's progress that a crash costs.
	checkpointInterval = 2 * time.Second

	// recordLife is how long an unfinished copy can be carried on.
	recordLife = 30 * 24 * time.Hour

	// settlingTime is how recently a file may have changed and be able to change again with
	// the same time. SFTP gives times to the second, and the two clocks may differ.
	settlingTime = 10 * time.Second

	// fineSettlingTime is the same for a time with a fraction, which the kernel moves on every few milliseconds.
	fineSettlingTime = 100 * time.Millisecond

	// journalSettlingTime is the same for the journal, which compares one side's times with themselves.
	journalSettlingTime = 2 * time.Second

	// barInterval keeps the progress bar from flickering.
	barInterval = 200 * time.Millisecond
)

var (
	// afterRefusal spaces the logins that follow one which failed.
	afterRefusal = pace.Exponential{First: time.Second, Max: 8 * time.Second}
)
