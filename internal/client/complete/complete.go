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
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sources"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// An Offer is a target, and what it stands for.
type Offer struct{ Text, Description string }

// answerWait leaves the rest of a second for starting up and for the shell.
const answerWait = 700 * time.Millisecond

// A request is one press of Tab.
type request struct {
	typed    string          // the start of a target, without a user
	several  bool            // The command takes every match of a name.
	suffixes map[string]bool // those that are set up
}

// Targets completes [USER@]TARGET. With several, it also offers names that more than one machine has.
func Targets(ctx context.Context, out report.Output, reader *sources.Reader, typed string, several bool) []Offer {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	_, host := target.CutUser(typed)
	r := request{typed: host, several: several, suffixes: map[string]bool{}}
	blocks, _ := reader.Blocks() // A completion has nowhere to report a failure.
	for _, block := range blocks {
		if block.Suffix != "" {
			r.suffixes[block.Suffix] = true
		}
	}
	accounts := r.accounts(reader)
	if len(accounts) == 0 {
		return nil
	}
	var scopes []target.Scope
	for _, a := range accounts {
		for _, scope := range a.options.Scopes() {
			if !slices.Contains(scopes, scope) {
				scopes = append(scopes, scope)
			}
		}
	}
	offers := r.offers(accounts, listings(ctx, cli.New(out, accounts[0].options).Quiet(), scopes))
	for i, offer := range offers {
		// Shells drop an offer that does not start with what was typed, in the same case.
		offers[i].Text = typed + offer.Text[len(host):]
	}
	return offers
}

// accounts returns the current account and that of each suffix, except those that a command would refuse.
func (r request) accounts(reader *sources.Reader) (accounts []account) {
	add := func(host, ending string) {
		in, err := reader.Input(settings.ToReach, target.Destination{Host: host})
		if chosen, refusal := settings.Resolve(in); err == nil && refusal == nil {
			accounts = append(accounts, account{request: r, options: chosen.Options, ending: ending})
		}
	}
	add("", "")
	for _, suffix := range slices.Sorted(maps.Keys(r.suffixes)) {
		add("name."+suffix+".ssm", "."+suffix+".ssm")
	}
	return accounts
}

// offers returns, in order, the accounts' offers that start with what was typed, in any case.
func (r request) offers(accounts []account, known map[target.Scope]listing) (offers []Offer) {
	for _, a := range accounts {
		offers = append(offers, a.offers(known)...)
	}
	offers = slices.DeleteFunc(offers, func(offer Offer) bool {
		return len(offer.Text) < len(r.typed) || !strings.EqualFold(offer.Text[:len(r.typed)], r.typed)
	})
	slices.SortFunc(offers, func(a, b Offer) int { return strings.Compare(a.Text, b.Text) })
	return offers
}

// An account is the scopes in which the names with one ending are looked for.
type account struct {
	request request
	options settings.Options
	ending  string
}

// offers has nothing until every region has answered. Given a part of the names, the shell would complete
// what was typed to the wrong one.
func (a account) offers(known map[target.Scope]listing) []Offer {
	scopes := a.options.Scopes()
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
	for name, machines := range byName(everywhere) {
		if offer, ok := a.offer(name, "", machines); ok {
			offers = append(offers, offer)
			// A name that selects machines in several regions is worth narrowing to one.
			settled[name] = len(scopes) == 1 || !a.request.several || len(machines) == 1
		}
	}
	for _, scope := range scopes {
		region := known[scope]
		offers = append(offers, a.ids(region)...)
		for name, machines := range byName(region.Machines) {
			if offer, ok := a.offer(name, region.Region, machines); ok && !settled[name] {
				offers = append(offers, offer)
			}
		}
	}
	return offers
}

// ids leaves out other accounts' ids until the user begins to type one, since they would crowd out the names.
func (a account) ids(region listing) []Offer {
	if a.ending != "" && !strings.Contains(a.request.typed, "-") {
		return nil
	}
	var offers []Offer
	for _, m := range region.Machines {
		text := m.ID
		if len(a.options.Scopes()) > 1 {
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
func (a account) offer(name, region string, machines []machine) (Offer, bool) {
	spelling := machines[0].Name
	if _, err := netip.ParseAddr(name); err == nil || !plainName.MatchString(spelling) || notAName.MatchString(name) {
		return Offer{}, false
	}
	text := spelling + a.ending
	if region != "" {
		text = spelling + "." + region + a.ending
	}
	takenForSuffix := a.request.suffixes[target.SuffixOf(text)]
	if target.ParseHost(text, a.options.Suffix).Name != spelling || takenForSuffix && a.ending == "" {
		return Offer{}, false
	}
	description, ok := a.describe(machines)
	return Offer{text, description}, ok
}

// describe refuses machines among which the outcome would depend on the case typed, or on the kind of machine.
func (a account) describe(machines []machine) (description string, ok bool) {
	var matches []target.Target
	for _, m := range machines {
		if m.Name != machines[0].Name || (m.State == "") != (machines[0].State == "") {
			return "", false
		}
		matches = append(matches, target.Target{ID: m.ID, Name: m.Name, LookedUp: true, Facts: target.Facts{State: m.State}})
	}
	if !a.request.several {
		matches = target.PreferRunning(matches)
	}
	if len(matches) > 1 {
		return fmt.Sprintf("%d instances", len(matches)), a.request.several
	}
	return matches[0].ID + " " + cmp.Or(matches[0].State, "node"), true
}
