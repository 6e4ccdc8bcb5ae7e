package probe

import "time"

// CONTRIBUTING.md states the bounds that follow from these.
const (
	// runLimit ends the experiments however the service behaves. The watch and the restart come on top.
	runLimit = 10 * time.Minute
	// restartLimit ends the experiment that restarts the agent.
	restartLimit = 8 * time.Minute
	// returnLimit is how long a session may stay silent once the new agent works.
	returnLimit = time.Minute
	// restartChecks is how many logins look for the new agent.
	restartChecks = 8
	// resumeTries allows for a service that takes a moment to end a session, or to take it up again.
	resumeTries = 3
	// tunnelLifetime is the shortest that ssm-proxy asks for, so that any cap on it is met.
	tunnelLifetime = time.Minute
	// endLimit is for ending a session, which is done even after runLimit.
	endLimit = 10 * time.Second
	// resendInterval is long enough for any round trip, so that repeats add little traffic.
	resendInterval = time.Second
	// frameInterval gives the official plugin's nominal 1,000 frames a second.
	frameInterval = time.Millisecond
	// tickInterval is the agent's pace of resending, so that an outage is made good in its own length.
	tickInterval = 100 * time.Millisecond
	// watchTickInterval keeps the account's idle timeout, a minute at the least, from ending the watch.
	watchTickInterval = 20 * time.Second
)

// timing holds what a test in real time shortens.
type timing struct {
	// patience is the silence that counts as no answer.
	patience time.Duration
	// step is how long each rate is kept up.
	step time.Duration
	// away is the length of the outage.
	away time.Duration
}

var realTiming = timing{patience: 15 * time.Second, step: 3 * time.Second, away: 5 * time.Second}
