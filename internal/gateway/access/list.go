package access

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/listing"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// TakeListing counts a listing or a menu until release, or denies it.
func (c *Connection) TakeListing(asked Channel) (release func(), err error) {
	release, ok := c.manager.Limits.TakeListing(c.User)
	if !ok {
		return nil, c.Deny(asked, "too many listings or menus; try again shortly")
	}
	return release, nil
}

// List returns the instances that the user may reach or ask for, and warns of each scope that may have more.
func (c *Connection) List(asked Channel, warn func(string)) (instances []listing.Instance, complete bool, err error) {
	if err := c.OpenChannel(asked); err != nil {
		return nil, false, err
	}
	fleet := c.Fleet(asked, false, nil)
	for _, warning := range fleet.Warnings {
		warn(warning)
	}
	instances = fleet.Describe(fleet.Matches)
	return instances, len(fleet.Warnings) == 0, nil
}

// A Fleet is the instances that a user may reach or ask for, in the order of a listing.
type Fleet struct {
	Matches []reach.Match
	// Warnings name each scope that may have more.
	Warnings []string
	AsOf     time.Time

	conn       *Connection
	lookup     reach.Lookup
	incomplete map[string]bool // by account
}

// Fleet returns those for which keep, which may be nil, is true. A sign-in that has grown old hides none, or a
// playbook would pass over them.
func (c *Connection) Fleet(asked Request, mayBeOld bool, keep func(target.Target) bool) Fleet {
	cfg := c.Config()
	requestable := cfg.InstanceRules(c.AsIfApproved()).Where((*policy.Rule).NeedsApproval)
	f := Fleet{conn: c, lookup: c.lookup(append(cfg.InstanceRules(c.AsIfRecent()), requestable...)), AsOf: time.Now()}
	var failures []resolve.Failure
	if mayBeOld {
		f.Matches, failures, f.AsOf = f.lookup.ListWarm(c.ctx)
	} else {
		f.Matches, failures = f.lookup.List(c.ctx)
	}
	if keep != nil {
		f.Matches = slices.DeleteFunc(f.Matches, func(m reach.Match) bool { return !keep(m.Instance.Target) })
	}
	f.lookup.Sort(f.Matches)
	f.incomplete = map[string]bool{}
	for _, failure := range failures {
		summary := "cannot list the instances in " + f.lookup.Describe(failure.Scope)
		f.Warnings = append(f.Warnings, c.FailQuietly(asked, summary, failure.Err).Error()+".")
		f.incomplete[f.lookup.Config.AccountName(failure.Scope)] = true
	}
	return f
}

// Describe says in which ways the user may reach some of the instances.
func (f Fleet) Describe(matches []reach.Match) (instances []listing.Instance) {
	c, cfg := f.conn, f.lookup.Config
	recorded := cfg.RecordedLogins(c.Identity)
	for _, found := range matches {
		instance := describeMatch(found, c.Identity, recorded.Near(found.Instance, c.manager.Cloud.OwnAccount()))
		instance.AccountName = cfg.AccountName(found.Instance.Scope)
		instance.Region = f.lookup.RegionOf(found.Instance.Scope)
		instance.PartialListing = f.incomplete[instance.AccountName]
		instances = append(instances, instance)
	}
	return instances
}

func describeMatch(found reach.Match, identity policy.Identity, recorded policy.Rules) listing.Instance {
	var instance listing.Instance
	instance.Target = found.Instance.Target
	instance.MayRequest = found.Rules.Where((*policy.Rule).NeedsApproval).Names()
	instance.IsOnlyRequestable = len(instance.MayRequest) == len(found.Rules)
	found.Rules = found.Rules.Where(func(r *policy.Rule) bool { return !r.NeedsApproval() })
	for _, osUser := range found.Rules.OSUsers() {
		rules := found.Rules.LoginsAs(osUser)
		instance.Logins = append(instance.Logins,
			listing.Login{OSUser: osUser, Recorded: rules.DemandRecording(), Browser: len(rules.InBrowser()) > 0})
	}
	for _, port := range found.Rules.Ports(identity) {
		rules := found.Rules.Despite(recorded, port)
		if !slices.Contains(rules.Ports(identity), port) {
			continue
		}
		instance.Ports = append(instance.Ports, port)
		osUsers, isSSH := rules.PushedAt(port)
		if isSSH && len(osUsers) == 0 {
			instance.Jumps = append(instance.Jumps, listing.Jump{Port: port})
		}
		for _, osUser := range osUsers {
			instance.Jumps = append(instance.Jumps, listing.Jump{Port: port, OSUser: osUser})
		}
	}
	return instance
}

// guessTimeout bounds the lookup of a user name that is probably no instance, which delays the menu.
const guessTimeout = 10 * time.Second

// A Guess is whether a name stands for an instance.
type Guess int

// The guesses.
const (
	NoInstance   Guess = iota
	SomeInstance       // one, or several
	Unknown            // an account could not be searched
)

// GuessInstance looks a name up that may only be the user's own, among the instances that they may log in to.
func (c *Connection) GuessInstance(asked Channel, name string) (Guess, error) {
	cfg := c.Config()
	rules := cfg.LoginRules(c.AsIfApproved(), "")
	if cfg.NamesPerson(c.Identity, name) || len(rules) == 0 {
		return NoInstance, nil
	}
	if err := c.awaitSessionRate(c.ctx, asked); err != nil {
		return NoInstance, err
	}
	ctx, cancel := context.WithTimeout(c.ctx, guessTimeout)
	defer cancel()
	_, err := c.lookup(rules).Find(ctx, name)
	switch {
	case err == nil, errors.As(err, new(reach.AmbiguousError)):
		return SomeInstance, nil
	case errors.As(err, new(reach.UnsearchedError)):
		return Unknown, nil
	}
	return NoInstance, nil
}
