package probe

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// agentUnits are the agent's names in systemd, as a package and as a snap.
var agentUnits = []string{"amazon-ssm-agent.service", "snap.amazon-ssm-agent.amazon-ssm-agent.service"}

var mainPID = regexp.MustCompile(`(?m)^MainPID=(\d+)$`)

const (
	errNoUnit       problem = "systemd runs no agent there"
	errSudo         problem = "sudo or systemctl failed. It takes sudo with no password. Check that the agent still runs"
	errNotRestarted problem = "the agent is still the same process"
	errNotBack      problem = "no later login found a new agent. Check that it runs"
)

// restartedAgent watches a session while the agent is restarted through another.
func (p *prober) restartedAgent(ctx context.Context) Finding {
	if !p.RestartAgent {
		return Finding{NotSettled, "It may end every session on the instance, and takes sudo. Add RESTART_AGENT=yes."}
	}
	ctx, cancel := context.WithTimeout(ctx, restartLimit)
	defer cancel()
	old, err := p.findAgent(ctx)
	if err != nil {
		return found(NotSettled, "Nothing was restarted: %s.", describe(err))
	}
	return p.inSession(ctx, func(ctx context.Context, s *session) (Finding, error) {
		// sshd would hang up on a connection that has not logged in.
		s.startTicks(ctx, tickInterval)
		if err := s.awaitFor(ctx, 2*p.timing.patience, func() bool { return len(s.data) >= steadyFrames }); err != nil {
			return Finding{}, err
		}
		return p.watchRestart(ctx, s, old)
	})
}

func (p *prober) watchRestart(ctx context.Context, s *session, old agentProcess) (Finding, error) {
	start := time.Now()
	pausesBefore, startsBefore := p.pauses, p.starts
	restarted := make(chan error, 1)
	go func() { restarted <- p.restart(ctx, old) }()
	var err error
	for err == nil && len(restarted) == 0 {
		err = s.serve(ctx, resendInterval)
	}
	if failure := <-restarted; failure != nil {
		return found(NotSettled, "No restart was seen: %s.", describe(failure)), nil
	}
	took := time.Since(start).Round(time.Second)
	if err == nil {
		s.send(payloadSize, inert(0))
		err = s.awaitFor(ctx, returnLimit, s.allAcknowledged)
	}
	finding, err := aftermath(ctx, s, err, p.pauses > pausesBefore)
	return found(finding.Outcome, "A new agent worked within %v. %d pause_publication and %d start_publication came. %s",
		took, p.pauses-pausesBefore, p.starts-startsBefore, finding.Detail), err
}

// aftermath takes the result of a round trip after the restart.
func aftermath(ctx context.Context, s *session, err error, paused bool) (Finding, error) {
	silent := found(Silent, "The old session stayed open, and gave no answer for %v more.", returnLimit)
	switch {
	case err == nil:
		return Finding{Survived, "The old session answered on the same websocket."}.holds(), nil
	case s.closing != nil:
		return Finding{Ended, describeClosing(s.closing)}.holds(), nil
	case errors.Is(err, errSilence) && paused:
		return silent.holds(), nil
	case errors.Is(err, errSilence):
		return silent.fails("ssm-proxy notices nothing until it has data to send"), nil
	case !isHangUp(err):
		return Finding{}, err
	}
	hangUp := fmt.Sprintf("Then %s.", describe(err))
	err = s.resumeUntil(ctx, func(err error) bool { return err == nil || isGone(err) })
	if err == nil {
		return found(Survived, "%s The session resumed.", hangUp).holds(), nil
	}
	finding, err := failedResume(s, err)
	return found(finding.Outcome, "%s %s", hangUp, finding.Detail), err
}

type agentProcess struct{ unit, pid string }

func (p *prober) findAgent(ctx context.Context) (agentProcess, error) {
	output, err := p.command(ctx, "systemctl show --property=MainPID "+strings.Join(agentUnits, " "))
	if err != nil {
		return agentProcess{}, err
	}
	for i, match := range mainPID.FindAllStringSubmatch(output, len(agentUnits)) {
		if match[1] != "0" {
			return agentProcess{agentUnits[i], match[1]}, nil
		}
	}
	return agentProcess{}, errNoUnit
}

// restart believes only a new process, since the restart may end the session that would bring the exit status.
func (p *prober) restart(ctx context.Context, old agentProcess) error {
	if _, err := p.command(ctx, "sudo -n systemctl restart "+old.unit); errors.Is(err, errExitStatus) {
		return errSudo
	}
	failure := errNotBack
	for range restartChecks {
		if pace.Sleep(ctx, p.timing.patience) != nil {
			break
		}
		switch current, err := p.findAgent(ctx); {
		case err != nil:
			failure = errNotBack
		case current == old:
			failure = errNotRestarted
		default:
			return nil
		}
	}
	return failure
}

func (p *prober) command(ctx context.Context, command string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*p.timing.patience)
	defer cancel()
	return p.Command(ctx, command)
}
