// Package signin asks the user for what credentials need: an SSO sign-in, or an MFA code.
package signin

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
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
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

// Options say how the user wants to sign in.
type Options struct {
	UseDeviceCode bool
	NoBrowser     bool
}

// Run is the login command. It signs in to the named sso-session, or else to the profile's.
func Run(ctx context.Context, profile awsconfig.Options, session string, options Options, out io.Writer) error {
	portal, err := awsconfig.FindPortal(profile, session)
	if err != nil {
		return err
	}
	if err := signIn(ctx, portal, options, out); err != nil {
		return fmt.Errorf("cannot sign in to %s: %w", portal.Name(), err)
	}
	_, err = fmt.Fprintf(out, "Signed in to %s.\n", portal.StartURL)
	return err
}

// signIn takes the user through a sign-in, with directions on out.
func signIn(ctx context.Context, portal ssologin.Portal, options Options, out io.Writer) error {
	return portal.SignIn(ctx, ssologin.Request{
		UseDeviceCode: options.UseDeviceCode,
		Show:          func(page ssologin.Page) { showPage(page, options, out) },
		OnStray: func() {
			_, _ = fmt.Fprintln(out, "A page from another sign-in was turned away. Use the address above.")
		},
	})
}

func showPage(page ssologin.Page, options Options, out io.Writer) {
	opened := !options.NoBrowser && process.OpenBrowser(page.URL) == nil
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

// Offer asks on the terminal whether to sign in, and does so.
func Offer(ctx context.Context, expired *ssologin.ExpiredError) error {
	tty, err := term.Open()
	if err != nil {
		return awsconfig.ErrNoTerminal
	}
	defer func() { _ = tty.Close() }()
	if !tty.Attended() {
		return awsconfig.ErrNoTerminal
	}
	if err := checkSSHWaits(openssh.ParentSettings(ctx)); err != nil {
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

// checkSSHWaits fails if the ssh that runs us wants no questions, or would not wait for the answer.
// Ansible's ssh is of the second kind.
func checkSSHWaits(ssh openssh.Settings) error {
	if ssh.BatchMode() {
		return awsconfig.ErrNoTerminal
	}
	if limit := ssh.ConnectTimeout(); limit > 0 && limit < quickestSignIn {
		return fmt.Errorf("ssh's ConnectTimeout of %v is too short to offer a sign-in", limit)
	}
	return nil
}

// promptMu keeps the offers for different portals from sharing the screen and the keyboard.
var promptMu sync.Mutex

func askAndSignIn(ctx context.Context, tty *term.Terminal, portal ssologin.Portal) error {
	promptMu.Lock()
	defer promptMu.Unlock()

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
	if err := signIn(ctx, portal, Options{UseDeviceCode: !process.HasBrowser()}, tty.Out); err != nil {
		return fmt.Errorf("signing in failed: %s", report.Explain(err).Problem)
	}
	_, _ = fmt.Fprintln(tty.Out, "Signed in.")
	return nil
}

// AskMFA asks for a code on the terminal.
func AskMFA(ctx context.Context, serial string) (string, error) {
	tty, err := term.Open()
	if err != nil {
		return "", awsconfig.ErrNoTerminal
	}
	defer func() { _ = tty.Close() }()
	return tty.Ask(ctx, fmt.Sprintf("MFA code for %s: ", serial))
}
