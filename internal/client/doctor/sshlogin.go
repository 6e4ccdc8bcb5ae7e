package doctor

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// sshLoginTimeout is the time that sshd allows a login.
const sshLoginTimeout = 2 * time.Minute

// loggedIn matches what ssh -v says on success, before and since OpenSSH 8.7.
var loggedIn = regexp.MustCompile(`^(Authenticated to |debug1: Authentication succeeded)`)

// loggingInAs matches the line in which ssh -v names the user that it has settled on.
var loggingInAs = regexp.MustCompile(`^debug1: Authenticating to \S+ as '(.*)'$`)

// noise matches the lines of ssh -v that never explain a failure. From OpenSSH 10.1, those
// with stars warn that the server has no post-quantum key exchange.
var noise = regexp.MustCompile(`^(debug|OpenSSH_|\*\* )`)

// checkSSHLogin has the user's own ssh log in. It runs no command and forwards nothing.
func (d *examination) checkSSHLogin(ctx context.Context) (string, error) {
	if d.conn.route == nil {
		return "", skipped("")
	}
	arguments := []string{
		"-v", "-N", "-T", "-o", "BatchMode=yes", "-o", "ControlPath=none",
		"-o", "ClearAllForwardings=yes", "-o", "PermitLocalCommand=no", "-o", "AddKeysToAgent=no",
	}
	if d.Destination.User != "" || !d.conn.choosesUser {
		arguments = append(arguments, "-l", d.conn.user)
	}
	if d.conn.route.ssh.AtLeast(8, 7) {
		arguments = append(arguments, "-o", "ForkAfterAuthentication=no")
	}
	if d.SSHConfig != "" {
		arguments = append(arguments, "-F", d.SSHConfig)
	}
	ctx, cancel := context.WithTimeout(ctx, sshLoginTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, d.conn.route.ssh.Path, append(arguments, "--", d.conn.route.host)...)
	command.Env = append(os.Environ(), d.Sources.Flags.Variables()...)
	output, err := command.StderrPipe()
	if err != nil {
		return "", err
	}
	if err := command.Start(); err != nil {
		return "", err
	}
	defer func() {
		cancel()
		_ = command.Wait()
	}()
	defer context.AfterFunc(ctx, func() { _ = output.Close() })()

	var said []string
	user := d.conn.user
	for lines := bufio.NewScanner(output); lines.Scan(); {
		line := strings.TrimSpace(lines.Text())
		if loggedIn.MatchString(line) {
			return fmt.Sprintf("ssh logs in to %s as %q", d.conn.route.host, user), nil
		}
		if match := loggingInAs.FindStringSubmatch(line); match != nil {
			user = match[1]
		}
		if line != "" && !noise.MatchString(line) {
			said = append(said, line)
		}
	}
	if ctx.Err() != nil {
		said = append(said, fmt.Sprintf("no login within %v", sshLoginTimeout))
	}
	return d.explainSSH(context.WithoutCancel(ctx), said)
}

func (d *examination) explainSSH(ctx context.Context, said []string) (string, error) {
	all := strings.Join(said, "\n")
	const linesShown = 3
	err := &hint.Error{
		Problem: "ssh says: " + strings.Join(said[max(0, len(said)-linesShown):], " / "),
		Hint:    fmt.Sprintf("Run `ssh -v %s@%s` for the rest.", d.conn.user, d.conn.route.host),
	}
	defaults, _ := d.conn.route.ssh.Settings(ctx, openssh.NoConfig, d.conn.route.host)
	option := d.conn.route.blamedOption(all, defaults)
	switch settings := d.conn.route.settings; {
	case option != "":
		err.Problem = fmt.Sprintf("ssh's %s stops the login. %s", option, err.Problem)
		err.Hint = excludeInstances(option)
	case strings.Contains(all, "Too many authentication failures"):
		err.Problem = "ssh offered too many other keys first, and sshd hung up"
		err.Hint = hintTooManyKeys
	case strings.Contains(all, "HAS CHANGED"):
		err.Hint = "ssh's known_hosts has another key for that name. If you know why, remove it with `ssh-keygen -R`."
	case strings.Contains(all, "Host key verification failed") && settings.Get("stricthostkeychecking") == "ask":
		return "", skipped("ssh would first ask you about the host key")
	case strings.Contains(all, "Permission denied (") && !d.env.Options.UsesEphemeralKey():
		err.Hint = "Check that the host trusts your key, and that an IdentityFile or setup's --public-key names it: " +
			"ssh offers no other, even from its agent. If it has a passphrase, ssh-add it first."
	}
	return "", err
}
