package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

// A Grantee is one way in which someone may reach an instance. Programs depend on these names.
type Grantee struct {
	Kind string `json:"kind"` // user, group or workload
	Name string `json:"name"`
	// OSUser is set for a login, and Port for a tunnel, which leads on to any Host.
	OSUser string `json:"os_user,omitempty"`
	Port   int    `json:"port,omitempty"`
	Host   string `json:"host,omitempty"`

	Rule    string    `json:"rule"`
	Request string    `json:"request,omitempty"`
	Until   time.Time `json:"until,omitzero"`
	// NeedsApproval says that they may only ask for it.
	NeedsApproval  bool   `json:"needs_approval"`
	SignedInWithin string `json:"signed_in_within,omitempty"`
	// Except names the denies that keep some of a group out.
	Except string `json:"except,omitempty"`
}

func granteeOf(kind, name string, way policy.Way) Grantee {
	rule := way.Rule
	g := Grantee{
		Kind: kind, Name: name, OSUser: way.OSUser, Port: way.Port, Host: way.Host,
		Rule: rule.Name, Request: rule.Request, Until: rule.Expires.At.UTC(), NeedsApproval: rule.NeedsApproval(),
	}
	if rule.SignedInWithin > 0 {
		g.SignedInWithin = rule.SignedInWithin.String()
	}
	return g
}

// Way says what they may do.
func (g Grantee) Way() string {
	switch {
	case g.OSUser != "":
		return "log in as " + g.OSUser
	case g.Host != "":
		return "go through it to " + net.JoinHostPort(g.Host, strconv.Itoa(g.Port))
	}
	return fmt.Sprint("tunnel to port ", g.Port)
}

// Terms says on what that depends.
func (g Grantee) Terms() string {
	var terms []string
	for _, term := range [][2]string{
		{"by request ", g.Request}, {"until ", formatTime(g.Until)},
		{"after a sign-in within ", g.SignedInWithin}, {"unless denied by ", g.Except},
	} {
		if term[1] != "" {
			terms = append(terms, term[0]+term[1])
		}
	}
	if g.NeedsApproval {
		terms = slices.Insert(terms, 0, "only if approved")
	}
	return strings.Join(terms, ", ")
}

var granteeColumns = []column[Grantee]{
	{"KIND", func(g Grantee) string { return g.Kind }},
	{"NAME", func(g Grantee) string { return g.Name }},
	{"MAY", Grantee.Way},
	{"RULE", func(g Grantee) string { return g.Rule }},
	{"TERMS", Grantee.Terms},
}

func (s shell) whoCan() *cobra.Command {
	var at string
	command := s.command("who-can INSTANCE", "Show who may reach an instance, as whom, and by which rule",
		func(ctx context.Context, site *Site, args []string, asJSON bool) error {
			rows, err := site.WhoCan(ctx, args[0], at)
			if err != nil {
				return err
			}
			return printRows(s.Out, rows, asJSON, granteeColumns)
		})
	command.Args = usage.Arguments(1, 1)
	command.Example = s.example("who-can db-01.prod", "who-can db-01 --at 2026-12-24")
	command.Flags().Var(nonEmpty{&at}, "at", "at any moment of this `date` in UTC, or at this time")
	return command
}

// WhoCan returns each way to an instance: now, or at a date or time.
func (site *Site) WhoCan(ctx context.Context, name, at string) (rows []Grantee, _ error) {
	instance, err := site.inspect(ctx, name)
	if err != nil {
		return nil, err
	}
	if at == "" {
		rows, err = whoCanNow(ctx, site, instance)
	} else {
		site.say("the tags are today's, and the members of a provider's or a CA's groups then are not known")
		rows, err = whoCould(ctx, site, instance, at)
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(rows, func(a, b Grantee) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)))
	})
	return slices.Compact(rows), nil
}

// inspect finds an instance, and says which it is.
func (site *Site) inspect(ctx context.Context, name string) (policy.Target, error) {
	if site.Mistake != nil {
		return policy.Target{}, errors.New("the rules cannot be read; mend the file, or ask the running gateway over ssh")
	}
	instance, err := site.Cloud.Inspect(ctx, site.Config, name)
	if err != nil {
		return instance, err
	}
	place := reach.Lookup{Cloud: site.Cloud, Config: site.Config}.Describe(instance.Scope)
	site.say("%s is %s in %s", name, describeInstance(history.Instance{ID: instance.ID, Name: instance.Name}), place)
	replicas, _ := history.Replicas(ctx, site.Records) // The answer is about the file, whether or not any runs.
	site.warnOfStale(replicas)
	return instance, nil
}
