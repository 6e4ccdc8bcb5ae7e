package access

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/listing"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
)

// TakeListing counts a listing or a menu until release, or denies it.
func (c *Connection) TakeListing(asked Channel) (release func(), err error) {
	release, ok := c.manager.Limits.TakeListing(c.User)
	if !ok {
		return nil, c.Deny(asked, "too many listings or menus; try again shortly")
	}
	return release, nil
}

// List returns the instances that the user may reach or ask for, and warns of each scope that may have more. A sign-in
// that has grown old hides none, or a playbook would pass over them.
func (c *Connection) List(asked Channel, warn func(string)) (instances []listing.Instance, complete bool, err error) {
	if err := c.OpenChannel(asked); err != nil {
		return nil, false, err
	}
	cfg := c.Config()
	requestable := cfg.InstanceRules(c.AsIfApproved()).Where((*policy.Rule).NeedsApproval)
	lookup := c.lookup(append(cfg.InstanceRules(c.AsIfRecent()), requestable...))
	matches, failures := lookup.List(c.ctx)
	incomplete := map[string]bool{}
	for _, failure := range failures {
		summary := "cannot list the instances in " + lookup.Describe(failure.Scope)
		warn(c.failLookup(asked, summary, failure.Err).Error() + ".")
		incomplete[lookup.Config.AccountName(failure.Scope)] = true
	}
	recorded := lookup.Config.RecordedLogins(c.Identity)
	for _, found := range matches {
		instance := describeMatch(found, c.Identity, recorded.Near(found.Instance, c.manager.Cloud.OwnAccount()))
		instance.AccountName = lookup.Config.AccountName(found.Instance.Scope)
		instance.Region = lookup.RegionOf(found.Instance.Scope)
		instance.PartialListing = incomplete[instance.AccountName]
		instances = append(instances, instance)
	}
	listing.Sort(instances)
	return instances, len(failures) == 0, nil
}

func describeMatch(found reach.Match, identity policy.Identity, recorded policy.Rules) listing.Instance {
	var instance listing.Instance
	instance.Target = found.Instance.Target
	instance.MayRequest = found.Rules.Where((*policy.Rule).NeedsApproval).Names()
	instance.IsOnlyRequestable = len(instance.MayRequest) == len(found.Rules)
	found.Rules = found.Rules.Where(func(r *policy.Rule) bool { return !r.NeedsApproval() })
	for _, osUser := range found.Rules.OSUsers() {
		isRecorded := found.Rules.LoginsAs(osUser).DemandRecording()
		instance.Logins = append(instance.Logins, listing.Login{OSUser: osUser, Recorded: isRecorded})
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
