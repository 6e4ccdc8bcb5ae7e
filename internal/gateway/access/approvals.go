package access

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/approval"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
)

// isConditional reports whether a rule needs an approval, or a newer sign-in than the user has.
func (c *Connection) isConditional(rule *policy.Rule) bool {
	return rule.NeedsApproval() || !rule.IsRecent(c.Identity)
}

// addRemedies says how to get past a denial, if one of some conditional rules would allow the instance.
func (c *Connection) addRemedies(ctx context.Context, denied *denial, name string, lacking policy.Rules) {
	matches, err := c.lookup(lacking).Find(ctx, name)
	if errors.As(err, new(reach.AmbiguousError)) {
		denied.message += ": " + err.Error()
	}
	if err != nil {
		return
	}
	found, instance := matches[0], matches[0].Instance.ID
	denied.message = fmt.Sprintf("%s may not reach %.100q yet", c.User, name)
	denied.detail, denied.instance = "it needs an approval or a recent sign-in", instance
	if len(matches) > 1 {
		instance = "" // Any of them will do.
	}
	denied.remedies = c.remedies(found.Rules, instance)
}

const (
	maxRemedies = 3
	// usualLength is what a command suggests asking for.
	usualLength = value.Duration(time.Hour)
)

// remedies returns what the user lacks of some conditional rules. instance may be empty.
func (c *Connection) remedies(rules policy.Rules, instance string) (lines []string) {
	cfg, only := c.Config(), ""
	if instance != "" {
		only = " --instance " + instance
	}
	for _, rule := range rules[:min(len(rules), maxRemedies)] {
		if !rule.IsRecent(c.Identity) {
			const format = "The rule %s needs a key that was signed in within %s. Sign in, and connect anew: %s"
			line := fmt.Sprintf(format, rule.Name, rule.SignedInWithin, c.signInCommand())
			if c.Key == nil {
				line = fmt.Sprintf("The rule %s needs a sign-in within %s. Sign out, and in again.", rule.Name, rule.SignedInWithin)
			}
			lines = append(lines, line)
		}
		isApproved := slices.ContainsFunc(cfg.RulesFor(c.AsIfRecent()), func(held *policy.Rule) bool {
			return held.Name == rule.Name && (held.Targets.IDs == nil || slices.Contains(held.Targets.IDs, instance))
		})
		if rule.NeedsApproval() && (!isApproved || rule.IsRecent(c.Identity)) {
			const format = "To ask for it, run: ssh %s request %s --for %s%s --reason TEXT"
			lines = append(lines, fmt.Sprintf(format, cfg.SSHTo(""), rule.Name, min(usualLength, rule.Approval.Max), only))
		}
	}
	return lines
}

// checkApprovals lets nothing new start on an approval that another replica may have revoked. What is running goes on.
func (c *Connection) checkApprovals(about Request, matches []reach.Match) error {
	needsOne := func(m reach.Match) bool { return m.Rules.Requests() != nil }
	if c.manager.Requests.IsCurrent() || !slices.ContainsFunc(matches, needsOne) && !c.isUsingApproval() {
		return nil
	}
	return c.FailQuietly(about, "approvals cannot be checked just now", errors.New("the store does not answer"))
}

func (c *Connection) isUsingApproval() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.Approvals(), func(held policy.Approval) bool {
		_, isUsed := c.approvals[held.Request]
		return isUsed && time.Now().Before(held.Until)
	})
}

func (c *Connection) useApprovals(requests []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, request := range requests {
		if _, isUsed := c.approvals[request]; !isUsed {
			c.approvals[request] = false
		}
	}
}

// endWarning is how long before an approval ends a connection its terminals are told.
const endWarning = 5 * time.Minute

// watchApprovalsLocked warns of an end that is near, and sets the time of the next recheck.
func (c *Connection) watchApprovalsLocked(cfg *config.Config) {
	if c.approvalCheck != nil {
		c.approvalCheck.Stop()
	}
	if c.Ended() || len(c.Approvals()) == 0 {
		return
	}
	wait := maxExpiryWait
	for _, rule := range cfg.RulesFor(c.Identity) {
		switch left := time.Until(rule.Expires.At); {
		case rule.Request == "":
		case left > endWarning:
			wait = min(wait, left-endWarning)
		default:
			wait = min(wait, left)
			then := *cfg
			then.Policy = *cfg.AsOf(rule.Expires.At)
			if !c.approvals[rule.Request] && !c.isAllowedLocked(&then) {
				c.approvals[rule.Request] = true
				const format = "request %s ends in %.0f min, and so does this connection. " +
					"To keep it, get another approved: ssh %s request %s"
				c.tell(fmt.Sprintf(format, rule.Request, math.Ceil(left.Minutes()), cfg.SSHTo(""), rule.Name))
			}
		}
	}
	c.approvalCheck = time.AfterFunc(wait, c.recheck)
}

// warnAgain is for a new terminal, which has missed any warning.
func (c *Connection) warnAgain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for request := range c.approvals {
		c.approvals[request] = false
	}
	c.watchApprovalsLocked(c.Config())
}

func (c *Connection) whyNotAllowedLocked(cfg *config.Config) error {
	held := cfg.RulesFor(c.Identity).Requests()
	for _, r := range c.manager.Requests.Open() {
		if _, isUsed := c.approvals[r.ID]; isUsed && !slices.Contains(held, r.ID) && r.State() != approval.Approved {
			return fmt.Errorf("its approval is over: request %s is %s", r.ID, r.State())
		}
	}
	return errNoLongerAllowed
}

// RequestsChanged checks the connections of those who made some requests, and then confirms each revocation.
func (m *Manager) RequestsChanged(requests []approval.Request) {
	users := map[string]bool{}
	for _, r := range requests {
		users[r.Asked.User] = true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for c := range m.connections {
		if users[c.User] {
			c.recheck()
		}
	}
	for _, r := range requests {
		if r.Revoked != nil {
			m.History.Confirm(history.Order{ID: r.ID}, 0)
		}
	}
}
