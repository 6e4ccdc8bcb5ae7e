package listing

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A Command is one way to an instance, for a shell. Its Login is zero for a tunnel.
type Command struct {
	Text string
	Login
}

// Commands returns one for each login and each port. They have the instance's id, which no other machine can take.
func (c Client) Commands(instance Instance) (commands []Command) {
	port := func(port int) string {
		if port == target.SSHPort {
			return ""
		}
		return fmt.Sprintf("-p %d ", port)
	}
	for _, login := range instance.Logins {
		to := word(login.OSUser + "+" + instance.ID + "@" + c.Host)
		commands = append(commands, Command{"ssh " + port(c.Port) + to, login})
	}
	for _, jump := range instance.Jumps {
		via, to := net.JoinHostPort(c.Host, strconv.Itoa(c.Port)), instance.ID
		if jump.OSUser != "" {
			to = jump.OSUser + "@" + to
		}
		if target.IsPlainUser(jump.OSUser) {
			via = jump.OSUser + "@" + via
		}
		text := "ssh -J " + word(via) + " " + port(jump.Port) + word(to)
		commands = append(commands, Command{Text: text})
	}
	for _, remote := range instance.Ports {
		if slices.ContainsFunc(instance.Jumps, func(jump Jump) bool { return jump.Port == remote }) {
			continue
		}
		local := remote
		if local < 1024 {
			local += 10_000 // Only root may listen below that.
		}
		const format = "ssh -N -o ExitOnForwardFailure=yes -L %d:%s:%d %s%s"
		commands = append(commands, Command{Text: fmt.Sprintf(format, local, instance.ID, remote, port(c.Port), c.Host)})
	}
	return commands
}

func word(text string) string {
	if safetext.IsPlainWord(text) {
		return text
	}
	return safetext.QuoteShell(text)
}
