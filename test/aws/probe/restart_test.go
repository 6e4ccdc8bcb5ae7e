package probe

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

const (
	showCommand = "systemctl show --property=MainPID amazon-ssm-agent.service " +
		"snap.amazon-ssm-agent.amazon-ssm-agent.service"
	restartCommand     = "sudo -n systemctl restart amazon-ssm-agent.service"
	restartSnapCommand = "sudo -n systemctl restart snap.amazon-ssm-agent.amazon-ssm-agent.service"
)

// A machine answers the commands of a restart, and runs none.
type machine struct {
	snap, noAgent bool
	// effect is what a restart does to the watched session. Without one, the agent stays as it is.
	effect func(*channel.Session)
	// result is that of the restart's command, unless it hangs.
	result  error
	hangs   bool
	downFor time.Duration

	restarts int
	backAt   time.Time
	commands []string
}

func (m *machine) setUp(target *Target, service *channel.Service) {
	target.RestartAgent = true
	target.Command = func(ctx context.Context, command string) (string, error) {
		m.commands = append(m.commands, command)
		switch {
		case time.Now().Before(m.backAt):
			return "", apiError("TargetNotConnected")
		case command == showCommand:
			return m.show(), nil
		case command == restartCommand && !m.snap, command == restartSnapCommand && m.snap:
			return "", m.restart(ctx, service.Sessions()[0])
		}
		return "", errExitStatus
	}
}

func (m *machine) show() string {
	switch {
	case m.noAgent:
		return "MainPID=0\n\nMainPID=0\n"
	case m.snap:
		return fmt.Sprintf("MainPID=0\n\nMainPID=%d\n", 700+m.restarts)
	}
	return fmt.Sprintf("%s\nMainPID=%d\n\nMainPID=0\n", private, 700+m.restarts)
}

func (m *machine) restart(ctx context.Context, watched *channel.Session) error {
	if m.effect != nil {
		m.restarts++
		m.backAt = time.Now().Add(m.downFor)
		m.effect(watched)
	}
	if m.hangs {
		<-ctx.Done()
		return errLogin
	}
	return m.result
}

func on(m machine) func(*Target, *channel.Service) { return m.setUp }

func restartedAgent(ctx context.Context, p *prober) Finding { return p.restartedAgent(ctx) }

func spare(*channel.Session) {}

func TestRestartedAgent(t *testing.T) {
	closes := func(reason string) func(*Target, *channel.Service) {
		return on(machine{effect: func(s *channel.Session) { s.Close(reason) }, result: errLogin, downFor: 40 * time.Second})
	}
	vanishes := func(announce bool) func(*Target, *channel.Service) {
		return on(machine{effect: func(s *channel.Session) { s.Vanish(announce) }, hangs: true})
	}
	tellApart(t, restartedAgent,
		scenario{name: "untouched", setUp: on(machine{effect: spare}), want: Survived, detail: "same websocket." + holds},
		scenario{name: "a snap", setUp: on(machine{effect: spare, snap: true}), want: Survived},
		scenario{
			name: "paused", setUp: on(machine{effect: func(s *channel.Session) { s.CutAgent(3*time.Second, true) }}),
			want: Survived, detail: "1 pause_publication and 1 start_publication",
		},
		scenario{
			name: "resumed", setUp: on(machine{effect: func(s *channel.Session) { s.Bye() }}),
			want: Survived, detail: "status 1000. The session resumed." + holds,
		},
		scenario{name: "ended with no reason", setUp: closes(""), want: Ended, detail: "own close." + holds},
		scenario{name: "ended with a reason", setUp: closes(private), want: Ended, detail: "an error." + holds},
		scenario{
			name: "gone", options: channel.Options{EndNotice: channel.OnlyHangUp}, setUp: closes(""),
			want: Refused, detail: "DoesNotExistException." + holds,
		},
		scenario{name: "paused for good", setUp: vanishes(true), want: Silent, detail: holds},
		scenario{name: "silent for good", setUp: vanishes(false), want: Silent, detail: fails},
		scenario{name: "no sudo", setUp: on(machine{result: errExitStatus}), want: NotSettled, detail: "no password"},
		scenario{name: "never ran", setUp: on(machine{result: errLogin}), want: NotSettled, detail: "same process"})
}

func TestARestartsCommandsAreBounded(t *testing.T) {
	var unasked machine
	absent := machine{noAgent: true}
	lost := machine{effect: spare, downFor: time.Hour}
	tellApart(t, restartedAgent,
		scenario{
			name: "not asked for", want: NotSettled, detail: "RESTART_AGENT=yes",
			setUp: func(target *Target, service *channel.Service) {
				unasked.setUp(target, service)
				target.RestartAgent = false
			},
		},
		scenario{name: "no agent", setUp: absent.setUp, want: NotSettled, detail: "Nothing was restarted"},
		scenario{name: "never back", setUp: lost.setUp, want: NotSettled, detail: "Check that it runs"})
	rig.Same(t, len(unasked.commands), 0)
	rig.Same(t, strings.Join(absent.commands, "\n"), showCommand)
	rig.Same(t, lost.restarts, 1)
	rig.Same(t, len(lost.commands), 10)
}
