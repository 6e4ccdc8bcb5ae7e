package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/ssologin"
	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/process"
	"github.com/ssm-proxy/ssm-proxy/internal/client/term"
)

const (
	// answerTimeout frees a script whose terminal nobody is watching.
	answerTimeout = 2 * time.Minute
	// quickestSignIn is the shortest ConnectTimeout within which a person can be expected to sign in.
	quickestSignIn = time.Minute
)

// started is when this command began.
var started = time.Now()

// SignInWay is how the user wants to sign in.
type SignInWay struct {
	UseDeviceCode bool
	NoBrowser     bool
}

// SignIn takes the user through a sign-in, with directions on out.
func SignIn(ctx context.Context, portal ssologin.Portal, way SignInWay, out io.Writer) error {
	return portal.SignIn(ctx, ssologin.Request{
		UseDeviceCode: way.UseDeviceCode,
		Show:          func(page ssologin.Page) { showPage(page, way, out) },
		OnStray: func() {
			_, _ = fmt.Fprintln(out, "A page from another sign-in was turned away. Use the address above.")
		},
	})
}

func showPage(page ssologin.Page, way SignInWay, out io.Writer) {
	opened := !way.NoBrowser && process.OpenBrowser(page.URL) == nil
	lead := "Open this page in a browser on this machine (for another, use `ssm-proxy login --use-device-code`):"
	if opened {
		lead = "Approve the sign-in in your browser. If it has not opened, go to:"
	} else if page.Code != "" {
		lead = "Open this page in a browser on any machine:"
	}
	text := fmt.Sprintf("%s\n\n  %s\n\n", lead, page.URL)
	if page.Code != "" {
		text += fmt.Sprintf("Check that it shows the code %s.\n", page.Code)
	}
	_, _ = io.WriteString(out, text)
}

// OfferSignIn asks on the terminal whether to sign in, and does so.
func OfferSignIn(ctx context.Context, expired *ssologin.ExpiredError) error {
	tty, err := term.Open()
	if err != nil {
		return awsconfig.ErrNoTerminal
	}
	defer func() { _ = tty.Close() }()
	if !tty.Attended() {
		return awsconfig.ErrNoTerminal
	}
	if err := checkPatience(openssh.ParentSettings(ctx)); err != nil {
		return err
	}
	portal := expired.Portal
	if err := portal.CheckWritable(); err != nil {
		return err
	}
	return ssologin.Offer{
		Since:    started,
		Terminal: tty.ID(),
		Make:     func(ctx context.Context) error { return askAndSignIn(ctx, tty, portal) },
		OnWait: func() {
			_, _ = fmt.Fprintf(tty.Out, "ssm-proxy: waiting for the sign-in to %s in another terminal\n", portal.Name())
		},
	}.Settle(ctx, expired)
}

// BeforeSSH returns an Env for a command that goes on to run ssh with this line, and so heeds its BatchMode.
func (e *Env) BeforeSSH(line openssh.CommandLine) *Env {
	process := e.process
	process.OfferSignIn = func(ctx context.Context, expired *ssologin.ExpiredError) error {
		settings := openssh.Installation{Path: "ssh"}.SettingsIfKnown(ctx, line)
		if settings.BatchMode() {
			return awsconfig.ErrNoTerminal
		}
		return OfferSignIn(ctx, expired)
	}
	return NewFor(process, e.Options)
}

// checkPatience fails if the ssh that runs us wants no questions, or would not wait for the answer.
// Ansible's ssh is of the second kind.
func checkPatience(ssh openssh.Settings) error {
	if ssh.BatchMode() {
		return awsconfig.ErrNoTerminal
	}
	if limit := ssh.ConnectTimeout(); limit > 0 && limit < quickestSignIn {
		return fmt.Errorf("ssh's ConnectTimeout of %v is too short to offer a sign-in", limit)
	}
	return nil
}

// oneQuestion keeps the offers for different portals from sharing the screen and the keyboard.
var oneQuestion sync.Mutex

func askAndSignIn(ctx context.Context, tty *term.Terminal, portal ssologin.Portal) error {
	oneQuestion.Lock()
	defer oneQuestion.Unlock()

	asking, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	question := fmt.Sprintf("ssm-proxy: the SSO login to %s has expired or is missing. Sign in now? [Y/n] ", portal.Name())
	answer, err := tty.Ask(asking, question)
	if err != nil {
		_, _ = fmt.Fprintln(tty.Out)
		return ssologin.ErrDeclined
	}
	if !slices.Contains([]string{"", "y", "yes"}, strings.ToLower(answer)) {
		return ssologin.ErrDeclined
	}
	// With no browser here, the user's is on another machine, which a redirect cannot reach us from.
	if err := SignIn(ctx, portal, SignInWay{UseDeviceCode: !process.HasBrowser()}, tty.Out); err != nil {
		return fmt.Errorf("signing in failed: %s", Explain(err).Problem)
	}
	_, _ = fmt.Fprintln(tty.Out, "Signed in.")
	return nil
}
