package sshd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/approval"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/operate"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

var requestCommands = []string{"request", "requests", "approve", "deny", "revoke"}

// runRequestCommand returns an error only if it has not finished the session.
func (m *menu) runRequestCommand(session *sshconn.PendingSession, channel access.Channel) error {
	words, ok := splitRequest(session.Command())
	return m.runOwn(session, channel, ok, func(ctx context.Context, asked access.OwnCommand, output operate.Output) int {
		r := requester{conn: m.access, about: asked, Output: output}
		return operate.Execute(ctx, words, output, r.commands()...)
	})
}

// bareReason finds a reason that runs to the next flag. ssh joins its arguments, and the user's shell has taken any
// quotes.
var bareReason = regexp.MustCompile(`(?s)^(.*?)\s--reason[ =](.*?)(\s--(?:for|instance|wait|json|reason)(?:[ =].*)?)?$`)

func splitRequest(command string) (words []string, ok bool) {
	parts := bareReason.FindStringSubmatch(command)
	if words, ok = safetext.SplitWords(command); parts == nil {
		return words, ok
	}
	// A caller that has quoted the reason for a shell has its one word taken as a shell would.
	if ok && strings.IndexAny(parts[2], `'"`) == 0 {
		if quoted, isClosed := safetext.SplitWords(parts[2]); !isClosed || len(quoted) == 1 {
			return words, true
		}
	}
	words, ok = safetext.SplitWords(parts[1] + parts[3])
	return append(words, "--reason="+strings.TrimSpace(parts[2])), ok
}

// A requester has the commands about requests, for one session.
type requester struct {
	operate.Output
	conn  *access.Connection
	about access.Request
}

func (r requester) commands() []*cobra.Command {
	return []*cobra.Command{
		r.request(), r.requests(),
		r.decide(audit.Approve, "Approve someone's request, whose time then begins"),
		r.decide(audit.Deny, "Deny someone's request"),
		r.decide(audit.Revoke, "Withdraw a request, or end its approval and its connections"),
	}
}

func (r requester) request() *cobra.Command {
	var wish access.Wish
	var wait, asJSON bool
	var lengths []time.Duration
	var instances []string
	command := &cobra.Command{
		Use: "request RULE --for DURATION --reason TEXT", Short: "Ask for a rule that needs approval",
		Args:    usage.Arguments(1, 1),
		Example: "  ssh GATEWAY request prod-incident --for 2h --reason the queue is stuck",
	}
	flags := command.Flags()
	flags.DurationSliceVar(&lengths, "for", nil, "the `duration`, from the approval")
	flags.StringVar(&wish.Reason, "reason", "", "why, in up to 500 characters; the `text` runs to the next flag")
	flags.StringArrayVar(&instances, "instance", nil, "only this `instance`")
	flags.BoolVar(&wait, "wait", false, "wait for the decision, and fail unless it is an approval")
	flags.BoolVar(&asJSON, "json", false, "print JSON, for scripts")
	command.RunE = func(cmd *cobra.Command, args []string) error {
		// A second one may be part of the reason.
		if len(lengths) != 1 || len(instances) > 1 || slices.Contains(instances, "") {
			return errors.New("request needs --for once, such as --for 2h, and takes one --instance at most")
		}
		wish.Rule, wish.For, wish.Instance = args[0], lengths[0], strings.Join(instances, "")
		asked, err := r.conn.Ask(cmd.Context(), r.about, wish)
		if err != nil {
			return err
		}
		if !asJSON || !wait {
			if err := r.show(asked, asJSON); err != nil || !wait {
				return err
			}
		}
		if asked, err = r.conn.AwaitDecision(cmd.Context(), asked); err != nil {
			return err
		}
		if err := r.show(asked, asJSON); err != nil || asked.State() == approval.Approved {
			return err
		}
		return fmt.Errorf("request %s is %s", asked.ID, asked.State())
	}
	return command
}

func (r requester) decide(kind audit.Kind, short string) *cobra.Command {
	command := &cobra.Command{Use: string(kind) + " ID", Short: short, Args: usage.Arguments(1, 1)}
	command.Example = "  ssh GATEWAY " + string(kind) + " ID    # as `requests` shows it"
	asJSON := command.Flags().Bool("json", false, "print JSON, for scripts")
	command.RunE = func(cmd *cobra.Command, args []string) error {
		decided, err := r.conn.Decide(r.about, kind, args[0])
		if err == nil && kind == audit.Revoke {
			err = r.conn.ConfirmRevocation(cmd.Context(), decided)
		}
		if err != nil {
			return err
		}
		return r.show(decided, *asJSON)
	}
	return command
}

func (r requester) requests() *cobra.Command {
	command := &cobra.Command{
		Use: "requests", Short: "Show your requests, and those that you may decide", Args: usage.Arguments(0, 0),
		Example: "  ssh GATEWAY requests --since 168h",
	}
	asJSON := command.Flags().Bool("json", false, "print JSON, for scripts")
	within := command.Flags().Duration("since", 24*time.Hour, "also those that closed within this `duration`, up to 744h")
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		all, err := r.conn.Requests(cmd.Context(), r.about, *within)
		if len(all) == 0 && err != nil {
			return err
		}
		if *asJSON {
			return errors.Join(err, operate.PrintJSON(r.Out, all))
		}
		texts := []string{}
		for _, summary := range all {
			texts = append(texts, r.describe(summary))
		}
		if len(all) == 0 {
			texts = append(texts, "There are no requests for you to see.\n")
		}
		_, printErr := io.WriteString(r.Out, strings.Join(texts, "\n"))
		return errors.Join(err, printErr)
	}
	return command
}

func (r requester) show(request approval.Request, asJSON bool) error {
	if asJSON {
		return operate.PrintJSON(r.Out, request.Summary())
	}
	_, err := io.WriteString(r.Out, r.describe(request.Summary()))
	return err
}

// describe is no table, since an approver must see all of the reason and of what is granted.
func (r requester) describe(s approval.Summary) string {
	when := "since"
	if s.State == approval.Pending || s.State == approval.Approved {
		when = "until"
	}
	lines := []string{
		fmt.Sprintf("Request %s is %s %s %s.", s.ID, s.State, when, formatEnd(s.Until)),
		fmt.Sprintf("  %s asked at %s for %s on %s, for %s", s.User, formatEnd(s.Asked), s.Rule, s.Where(),
			value.Duration(s.Seconds*int64(time.Second))),
	}
	add := func(label string, texts ...string) {
		for _, text := range texts {
			if text != "" {
				lines = append(lines, "  "+label+": "+text)
			}
		}
	}
	add("Reason", s.Reason)
	add("The rule lets them", s.Grants...)
	add("Approved by", s.ApprovedBy...)
	add("Denied by", s.DeniedBy)
	add("Revoked by", s.RevokedBy)
	if cfg := r.conn.Config(); s.State == approval.Pending && cfg.ApproversOf(s.Rule) != nil {
		approvers := cfg.ApproversOf(s.Rule)
		label := fmt.Sprintf("It needs %d of %s to run", approvers.Count, strings.Join(approvers.By, " or "))
		add(label, "ssh "+cfg.SSHTo("")+" approve "+s.ID)
	}
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(safetext.Printable(line) + "\n")
	}
	return text.String()
}
