package operate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

// bySignIn is the decision for someone who lacks only a recent sign-in.
const bySignIn policy.Decision = "sign-in"

// An Explanation is one decision. Programs depend on these names.
type Explanation struct {
	User     string          `json:"user"`
	Instance string          `json:"instance"`
	Decision policy.Decision `json:"decision"`
	Ways     []Grantee       `json:"ways"`
	Reasons  []string        `json:"reasons"`
}

func (e *Explanation) because(format string, values ...any) {
	if reason := fmt.Sprintf(format, values...); !slices.Contains(e.Reasons, reason) {
		e.Reasons = append(e.Reasons, reason)
	}
}

func (s shell) why() *cobra.Command {
	var osUser string
	var port uint16
	var groups []string
	command := s.command("why USER INSTANCE", "Explain whether someone may reach an instance",
		func(ctx context.Context, site *Site, args []string, asJSON bool) error {
			e, err := site.Why(ctx, Question{User: args[0], Groups: groups, Instance: args[1], OSUser: osUser, Port: int(port)})
			if err != nil {
				return err
			}
			if asJSON {
				return PrintJSON(s.Out, e)
			}
			text := fmt.Sprintf("%s: %s at %s\n", e.Decision, safetext.Printable(e.User), e.Instance)
			for _, reason := range e.Reasons {
				text += "  - " + safetext.Printable(reason) + "\n"
			}
			_, err = fmt.Fprint(s.Out, text)
			return err
		})
	command.Args = usage.Arguments(2, 2)
	command.Example = s.example("why ann db-01 --as root")
	command.Flags().Var(nonEmpty{&osUser}, "as", "only a login as this OS `user`")
	command.Flags().Uint16Var(&port, "port", 0, "only a tunnel to this `port`")
	command.Flags().StringArrayVar(&groups, "group", nil, "suppose that a provider or a CA gives them this `group`")
	command.MarkFlagsMutuallyExclusive("as", "port")
	return command
}

// A Question is about one person. Groups, if there are any, are supposed to be what a provider or a CA gives them.
type Question struct {
	User   string
	Groups []string
	// The rest is for Why, where OSUser or Port narrows it.
	Instance, OSUser string
	Port             int
}

// Why explains whether someone may reach an instance.
func (site *Site) Why(ctx context.Context, q Question) (Explanation, error) {
	instance, err := site.inspect(ctx, q.Instance)
	if err != nil {
		return Explanation{}, err
	}
	e := Explanation{User: q.User, Instance: instance.ID, Ways: []Grantee{}}
	people, identities, err := site.identify(ctx, &e, q.Groups)
	if err != nil {
		return e, err
	}
	var ways, recent policy.Ways
	for _, id := range identities {
		own := people.waysOf(id, people.AllRules(), instance, site.Cloud.OwnAccount()).To(q.OSUser, q.Port)
		people.explain(&e, id, instance, own)
		ways = append(ways, own...)
		recent = append(recent, own.Where(func(w policy.Way) bool { return w.Rule.IsRecent(id) })...)
	}
	if e.Decision = ways.Decision(); e.Decision == policy.Allowed && recent.Decision() != policy.Allowed {
		e.Decision = bySignIn
	}
	return e, nil
}

func (site *Site) identify(
	ctx context.Context, e *Explanation, groups []string,
) (population, []policy.Identity, error) {
	people, err := populationNow(ctx, site)
	if err != nil {
		return people, nil, err
	}
	identities, err := people.identitiesOf(e, groups)
	return people, identities, err
}

// identitiesOf fails for someone whose groups only a provider or a CA knows.
func (p population) identitiesOf(e *Explanation, groups []string) ([]policy.Identity, error) {
	identities := p.identities()[e.User]
	if groups != nil {
		supposed := policy.Identity{User: e.User, Groups: groups}
		if len(identities) > 0 {
			supposed.Approvals = identities[0].Approvals
		}
		identities = []policy.Identity{supposed}
	}
	switch expiry := p.Users[e.User].Expires; {
	case expiry.Passed(p.Now()):
		e.because("the user expired at %s", expiry)
		return nil, nil
	case len(identities) > 0:
	case p.IsUser(e.User):
		e.because("the user has no key that counts, and no other way in")
	default:
		return nil, &hint.Error{
			Problem: fmt.Sprintf("%.80q is not in users, is no workload, and is not signed in", e.User),
			Hint:    "Check the name and its case. For someone from a provider or a CA, give their groups (--group).",
		}
	}
	return identities, nil
}

func (p population) explain(e *Explanation, id policy.Identity, instance policy.Target, ways policy.Ways) {
	groups := p.GroupsOf(id)
	e.because("their groups are [%s]", strings.Join(groups, ", "))
	if denies := p.DeniesFor(id).Covering(instance.Target); denies != nil {
		e.because("deny %s covers the instance, and beats every rule", strings.Join(denies, " and "))
		if instance.Tags == nil {
			e.because("its tags cannot be read, which a deny takes for a match")
		}
		return
	}
	for _, way := range ways {
		g := granteeOf("user", id.User, way)
		if !slices.Contains(e.Ways, g) {
			e.Ways = append(e.Ways, g)
		}
		e.because("%s", strings.TrimSuffix(fmt.Sprintf("rule %s lets them %s, %s", g.Rule, g.Way(), g.Terms()), ", "))
	}
	for _, rule := range p.AllRules() {
		covers := len(policy.Rules{rule}.For(instance)) > 0
		switch {
		case slices.ContainsFunc(ways, func(w policy.Way) bool { return w.Rule.Name == rule.Name }):
		case !rule.Names(id.User, groups) && covers:
			e.because("rule %s covers the instance, but is not for them", rule.Name)
		case rule.Names(id.User, groups):
			e.because("rule %s %s", rule.Name, p.shortfall(rule, id, instance))
		}
	}
}

// shortfall says why one of someone's rules gives them no way.
func (p population) shortfall(rule *policy.Rule, id policy.Identity, instance policy.Target) string {
	if _, isThere := rule.ScopeFor(instance); !isThere {
		return "is for another account or region"
	}
	for _, key := range slices.Sorted(maps.Keys(rule.Targets.Tags)) {
		if wanted := rule.Targets.Tags[key]; !(policy.Targets{Tags: map[string]string{key: wanted}}).Cover(instance.Target) {
			return fmt.Sprintf("needs the tag %s=%s, and the instance has %q", key, wanted, instance.Tags[key])
		}
	}
	switch {
	case !rule.Targets.Cover(instance.Target):
		return "is for other ids"
	case rule.Expires.Passed(p.Now()):
		return "expired at " + rule.Expires.String()
	case rule.SignedInWithin > 0 && !p.CanSignIn(id.User):
		return "needs a sign-in, and they cannot sign in"
	}
	return "grants other OS users or ports, or a tunnel to sshd that a recording rules out"
}
