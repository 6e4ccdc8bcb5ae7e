package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/approval"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// A Wish is what a user asks for. Instance may be empty.
type Wish struct {
	Rule, Instance, Reason string
	For                    time.Duration
}

const (
	maxReason = 500
	// storeTimeout allows for a few conditional writes, with the SDK's retries.
	storeTimeout = 30 * time.Second
)

func (w Wish) check(rule *policy.Rule) error {
	isUnfit := func(r rune) bool { return !unicode.IsGraphic(r) || r == utf8.RuneError }
	switch {
	case w.For < time.Second || w.For > time.Duration(rule.Approval.Max):
		return fmt.Errorf("the rule %s can be had for 1s to %s", rule.Name, rule.Approval.Max)
	case strings.TrimSpace(w.Reason) == "", w.Reason == "TEXT":
		return errors.New("a request needs a reason, in your own words")
	case utf8.RuneCountInString(w.Reason) > maxReason || strings.ContainsFunc(w.Reason, isUnfit):
		return fmt.Errorf("a reason is one line of plain text, of up to %d characters", maxReason)
	}
	return nil
}

// Ask stores a request for access.
func (c *Connection) Ask(ctx context.Context, about Request, wish Wish) (approval.Request, error) {
	cfg := c.Config()
	requestable := cfg.Requestable(c.Identity)
	rules := requestable.Where(func(r *policy.Rule) bool { return r.Name == wish.Rule })
	if len(rules) == 0 {
		names := strings.Join(requestable[:min(len(requestable), 20)].Names(), ", ")
		const format = "%.80q is not among the rules that %s may ask for: [%s]"
		return approval.Request{}, c.Deny(about, fmt.Sprintf(format, wish.Rule, c.User, names))
	}
	rule := rules[0]
	if err := wish.check(rule); err != nil {
		return approval.Request{}, err
	}
	r := approval.Request{
		ID: approval.NewID(), Asked: approval.ActOf(&cfg.Policy, c.Identity), Rule: rule.Name,
		Seconds: int64(wish.For.Seconds()), Reason: wish.Reason, Extent: rule.Extent(), Grants: config.Grants(rule),
	}
	r.Vouched = slices.DeleteFunc(slices.Clone(r.Asked.Groups), func(g string) bool {
		return !slices.Contains(c.Groups, g)
	})
	if wish.Instance != "" {
		refusal := fmt.Sprintf("the rule %s does not let %s reach %.100q, or it is not exactly one instance",
			rule.Name, c.User, wish.Instance)
		matches, err := c.find(ctx, about, wish.Instance, func(policy.Identity) policy.Rules { return rules },
			denial{message: refusal})
		if err != nil {
			return r, err
		}
		if len(matches) > 1 {
			return r, c.Deny(about, refusal)
		}
		r.Instance, r.InstanceName = matches[0].Instance.ID, matches[0].Instance.Name
		r.InstancePlace = c.lookup(rules).Describe(matches[0].Instance.Scope)
	}
	return r, c.change(about, audit.Request, &r, func(ctx context.Context) error { return c.manager.Requests.Add(ctx, r) })
}

var decisions = map[audit.Kind]approval.Decision{
	audit.Approve: approval.Approve, audit.Deny: approval.Deny, audit.Revoke: approval.Revoke,
}

// Decide approves, denies or revokes a request.
func (c *Connection) Decide(about Request, kind audit.Kind, requestID string) (r approval.Request, _ error) {
	err := c.change(about, kind, &r, func(ctx context.Context) (err error) {
		r, err = c.manager.Requests.Decide(ctx, requestID, decisions[kind], &c.Config().Policy, c.Identity)
		return err
	})
	return r, err
}

// change stores, audits and posts a request. A client that leaves cannot come between those.
func (c *Connection) change(
	about Request, kind audit.Kind, r *approval.Request, store func(context.Context) error,
) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), storeTimeout)
	defer cancel()
	err := store(ctx)
	if errors.Is(err, approval.ErrRevoked) {
		return nil
	}
	if refusal, ok := errors.AsType[approval.Refusal](err); ok {
		return c.Deny(about, refusal.Error())
	}
	if err != nil {
		return c.FailQuietly(about, "the store failed, so this may not have been kept; see requests", err)
	}
	c.write(c.manager.announce(c.Event(kind, c.ID), *r))
	return nil
}

// announce posts a request to the webhook, and returns an event with its details.
func (m *Manager) announce(event audit.Event, r approval.Request) audit.Event {
	event.Request, event.Requester, event.Rules = r.ID, r.Asked.User, []string{r.Rule}
	event.Instance, event.InstanceName, event.Text = r.Instance, r.InstanceName, r.Reason
	event.Seconds, event.Result, event.Expires = float64(r.Seconds), string(r.State()), r.Closes()
	if err := m.Notifier.Send(event.Kind, cmp.Or(event.User, event.By), r.Summary()); err != nil {
		m.NotNotified(err)
	}
	return event
}

// VoidRequests revokes those that a configuration has made void, at some time. It tries until the end of ctx.
func (m *Manager) VoidRequests(ctx context.Context, cfg *config.Config, since time.Time) {
	voided, err := m.Requests.Void(ctx, &cfg.Policy, since)
	for ; err != nil; voided, err = m.Requests.Void(ctx, &cfg.Policy, since) {
		if pace.Sleep(ctx, history.PollInterval) != nil {
			return
		}
	}
	for _, r := range voided {
		_ = m.WriteAudit(m.announce(audit.Event{Kind: audit.Revoke, By: approval.ByConfiguration}, r))
	}
}

// NotNotified tells the operator of a message that the webhook will not get.
func (m *Manager) NotNotified(err error) {
	m.Metrics.WriteErrors.WithLabelValues("webhook").Inc()
	m.Logger.Error("the webhook was not told", zap.Error(err))
}

// MaxLookBack bounds the records that one command reads.
const MaxLookBack = 31 * 24 * time.Hour

// Requests returns those that the user may see, and that were open within some time before now. It may return some
// along with an error.
func (c *Connection) Requests(ctx context.Context, about Request, within time.Duration) ([]approval.Summary, error) {
	if within < 0 || within > MaxLookBack {
		return nil, errors.New("requests can look back for up to 744h")
	}
	since, p := time.Now().Add(-within), &c.Config().Policy
	all, err := c.manager.Requests.Read(ctx, since, time.Now())
	if err != nil {
		err = c.FailQuietly(about, "some requests cannot be read", err)
	}
	visible := []approval.Summary{}
	for _, r := range all {
		if r.Closes().After(since) && r.IsVisibleTo(p, c.Identity) {
			visible = append(visible, r.Summary())
		}
	}
	return visible, err
}

const (
	waitPoll = 250 * time.Millisecond
	// spreadTime is how long the other replicas take to read a decision.
	spreadTime = history.PollInterval + time.Second/2
	// confirmTimeout is as long as disconnect waits.
	confirmTimeout = 20 * time.Second
)

// AwaitDecision returns a request once it is no longer pending, and any approval has had time to reach every replica.
func (c *Connection) AwaitDecision(ctx context.Context, r approval.Request) (approval.Request, error) {
	for r.State() == approval.Pending {
		if err := pace.Sleep(ctx, waitPoll); err != nil {
			return r, fmt.Errorf("request %s is still pending", r.ID)
		}
		open := c.manager.Requests.Open()
		at := slices.IndexFunc(open, func(other approval.Request) bool { return other.ID == r.ID })
		if at < 0 {
			return r, fmt.Errorf("request %s is no longer among the open ones", r.ID)
		}
		r = open[at]
	}
	if r.State() == approval.Approved {
		return r, pace.Sleep(ctx, spreadTime)
	}
	return r, nil
}

// ConfirmRevocation returns nil once no replica can still have a connection that rests on a request.
func (c *Connection) ConfirmRevocation(ctx context.Context, r approval.Request) error {
	if r.Approved.IsZero() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	unconfirmed := "their reports cannot be read"
	for pace.Sleep(ctx, waitPoll) == nil {
		replicas, err := history.Replicas(ctx, c.manager.Requests.Records)
		if err != nil {
			continue
		}
		tally := history.Count(replicas, history.Order{ID: r.ID, User: r.Asked.User})
		if unconfirmed = strings.Join(append(tally.Waiting, tally.DownWithUser...), ", "); unconfirmed == "" {
			return nil
		}
	}
	return fmt.Errorf("request %s is revoked, but some replicas have not confirmed it: %s", r.ID, unconfirmed)
}
