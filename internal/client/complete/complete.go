// Package complete finds the targets to offer in a shell's completion. It never prompts, and never waits for long.
package complete

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// An Offer is a target, and what it stands for.
type Offer struct{ Text, Description string }

// A Request is one press of Tab.
type Request struct {
	// Pressed is when the work began.
	Pressed time.Time
	// Typed is the start of a target, without a user.
	Typed string
	// Several is for a command that takes every match of a name.
	Several bool
	// Current is where a bare name is looked for. It is nil if a command would refuse one.
	Current *cli.Env
	// BySuffix is where NAME.SUFFIX.ssm is. It is nil for a suffix that the flags contradict.
	BySuffix map[string]*cli.Env
}

// Targets returns the offers that start with what was typed, in any case.
func Targets(ctx context.Context, request Request) []Offer {
	ctx, cancel := context.WithDeadline(ctx, request.Pressed.Add(answerWait))
	defer cancel()
	var accounts []account
	if request.Current != nil {
		accounts = append(accounts, account{request: request, env: request.Current})
	}
	for _, suffix := range slices.Sorted(maps.Keys(request.BySuffix)) {
		if env := request.BySuffix[suffix]; env != nil {
			accounts = append(accounts, account{request: request, env: env, ending: "." + suffix + ".ssm"})
		}
	}
	if len(accounts) == 0 {
		return nil
	}
	var scopes []target.Scope
	for _, a := range accounts {
		for _, scope := range a.env.Scopes() {
			if !slices.Contains(scopes, scope) {
				scopes = append(scopes, scope)
			}
		}
	}
	known := rosters(ctx, accounts[0].env.Quiet(), scopes)

	var offers []Offer
	for _, a := range accounts {
		offers = append(offers, a.offers(known)...)
	}
	offers = slices.DeleteFunc(offers, func(offer Offer) bool {
		return len(offer.Text) < len(request.Typed) || !strings.EqualFold(offer.Text[:len(request.Typed)], request.Typed)
	})
	slices.SortFunc(offers, func(a, b Offer) int { return strings.Compare(a.Text, b.Text) })
	return offers
}

// An account is the scopes in which the names with one ending are looked for.
type account struct {
	request Request
	env     *cli.Env
	ending  string
}

// offers has nothing until every region has answered. Given a part of the names, the shell would complete
// what was typed to the wrong one.
func (a account) offers(known map[target.Scope]roster) []Offer {
	scopes := a.env.Scopes()
	var everywhere []machine
	for _, scope := range scopes {
		region, answered := known[scope]
		if !answered {
			return nil
		}
		everywhere = append(everywhere, region.Machines...)
	}

	var offers []Offer
	settled := map[string]bool{}
	for name, bearers := range byName(everywhere) {
		if offer, ok := a.offer(name, "", bearers); ok {
			offers = append(offers, offer)
			// A name that selects machines in several regions is worth narrowing to one.
			settled[name] = len(scopes) == 1 || !a.request.Several || len(bearers) == 1
		}
	}
	for _, scope := range scopes {
		region := known[scope]
		offers = append(offers, a.ids(region)...)
		for name, bearers := range byName(region.Machines) {
			if offer, ok := a.offer(name, region.Region, bearers); ok && !settled[name] {
				offers = append(offers, offer)
			}
		}
	}
	return offers
}

// ids are left out for other accounts until one is begun, since they would drown the names.
func (a account) ids(region roster) []Offer {
	if a.ending != "" && !strings.Contains(a.request.Typed, "-") {
		return nil
	}
	var offers []Offer
	for _, m := range region.Machines {
		text := m.ID
		if len(a.env.Scopes()) > 1 {
			text += "." + region.Region
		}
		offers = append(offers, Offer{text + a.ending, strings.TrimSpace(safetext.Printable(m.Name) + " " + m.State)})
	}
	return offers
}

// byName groups machines under each name that they answer to, in lower case.
func byName(machines []machine) map[string][]machine {
	groups := map[string][]machine{}
	for _, m := range machines {
		name := strings.ToLower(m.Name)
		groups[name] = append(groups[name], m)
	}
	for _, m := range machines {
		hostname := strings.ToLower(m.Hostname)
		if len(groups[hostname]) > 0 && hostname != "" && !strings.EqualFold(m.Name, hostname) {
			groups[hostname] = append(groups[hostname], m)
		}
	}
	return groups
}

var (
	// plainName needs no quoting in any shell, and cannot be read as a tag or a group.
	plainName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)
	// notAName is read as an id or a DNS name first.
	notAName = regexp.MustCompile(`^m?i-[0-9a-f]*$|\.internal$`)
)

// offer returns the name with the region, if one is given, provided that it stands for what the offer says.
func (a account) offer(name, region string, bearers []machine) (Offer, bool) {
	spelling := bearers[0].Name
	if _, err := netip.ParseAddr(name); err == nil || !plainName.MatchString(spelling) || notAName.MatchString(name) {
		return Offer{}, false
	}
	text := spelling + a.ending
	if region != "" {
		text = spelling + "." + region + a.ending
	}
	_, takenForSuffix := a.request.BySuffix[target.SuffixOf(text)]
	if target.ParseHost(text, a.env.Options.Suffix).Name != spelling || takenForSuffix && a.ending == "" {
		return Offer{}, false
	}
	description, ok := a.describe(bearers)
	return Offer{text, description}, ok
}

// describe refuses bearers among which the outcome would depend on the case typed, or on the kind of machine.
func (a account) describe(bearers []machine) (description string, ok bool) {
	var matches []target.Target
	for _, m := range bearers {
		if m.Name != bearers[0].Name || (m.State == "") != (bearers[0].State == "") {
			return "", false
		}
		matches = append(matches, target.Target{ID: m.ID, Name: m.Name, LookedUp: true, Facts: target.Facts{State: m.State}})
	}
	if !a.request.Several {
		matches = target.PreferRunning(matches)
	}
	if len(matches) > 1 {
		return fmt.Sprintf("%d instances", len(matches)), a.request.Several
	}
	return matches[0].ID + " " + cmp.Or(matches[0].Facts.State, "node"), true
}
