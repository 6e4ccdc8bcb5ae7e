package setup

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A settingsCache runs ssh once for all the hosts that the user's configuration treats alike. A run for each
// of a thousand aliases would read the whole file a thousand times.
type settingsCache struct {
	trial  trial
	routes []Block
	// commonProxy is the proxy that every host has, if any.
	commonProxy string

	sections []section
	byName   map[string][]int // the sections whose patterns are all plain names
	general  []int            // the others
	hasMatch bool
	answers  map[string]openssh.Settings
}

// A section is a Host or a Match, and its lines.
type section struct {
	patterns []string
	lines    []openssh.Directive
}

func newSettingsCache(
	before trial, routes []Block, directives []openssh.Directive, other openssh.Settings,
) *settingsCache {
	a := &settingsCache{
		trial: before, routes: routes, commonProxy: strings.Join(openssh.Words(proxyOf(other)), " "),
		sections: []section{{patterns: []string{"*"}}}, general: []int{0},
		byName: map[string][]int{}, answers: map[string]openssh.Settings{},
	}
	for _, directive := range directives {
		if !directive.StartsBlock() {
			last := &a.sections[len(a.sections)-1]
			last.lines = append(last.lines, directive)
			continue
		}
		words := strings.Join(directive.Words, ",")
		patterns := strings.Split(strings.ReplaceAll(strings.ToLower(words), "!", ""), ",")
		a.hasMatch = a.hasMatch || directive.Name == "match"
		if directive.Name == "match" || strings.ContainsAny(words, "*?!") {
			a.general = append(a.general, len(a.sections))
		} else {
			for _, name := range directive.Words {
				a.byName[name] = append(a.byName[name], len(a.sections))
			}
		}
		a.sections = append(a.sections, section{patterns: patterns})
	}
	return a
}

// settings returns the settings of this host, or the cached ones of a host that a survey cannot tell from it.
func (a *settingsCache) settings(ctx context.Context, host string) (openssh.Settings, error) {
	kind := a.kindOf(host)
	if answer, known := a.answers[kind]; known {
		return answer, nil
	}
	answer, err := a.trial.settings(ctx, host)
	if err == nil {
		a.answers[kind] = answer
	}
	return answer, err
}

// kindOf describes, in the file's order, a host's own sections and which patterns of the others it meets.
func (a *settingsCache) kindOf(host string) string {
	var kind strings.Builder
	names := []string{strings.ToLower(host)}
	for _, n := range slices.Sorted(slices.Values(slices.Concat(a.byName[host], a.general))) {
		_, isGeneral := slices.BinarySearch(a.general, n)
		applies := !isGeneral
		for at, pattern := range a.sections[n].patterns {
			for which, name := range names {
				if meets, _ := path.Match(pattern, name); meets && isGeneral {
					applies = true
					fmt.Fprint(&kind, n, at, which, ";")
				}
			}
		}
		for _, line := range a.sections[n].lines {
			value := strings.Join(line.Words, " ")
			if line.Name == "hostname" && applies {
				leadsTo := strings.ToLower(strings.ReplaceAll(value, "%h", host))
				names = append(names, leadsTo)
				fmt.Fprint(&kind, openssh.IsOurs(leadsTo), target.IsID(leadsTo), blockFor(a.routes, leadsTo).Suffix, ";")
			} else if !isGeneral {
				kind.WriteString(a.summarize(line.Name, value))
			}
		}
	}
	return kind.String()
}

// summarize reduces a line to what could change the survey's findings.
func (a *settingsCache) summarize(name, value string) string {
	isNamed := func(option openssh.Option) bool { return strings.EqualFold(option.Name, name) }
	switch {
	case name == "proxycommand", name == "proxyjump", name == "controlpath", name == "identityfile":
		return fmt.Sprint(name, value == "none", value == a.commonProxy, ";")
	case name == "addkeystoagent", name == "knownhostscommand", name == "user" && a.hasMatch,
		slices.ContainsFunc(openssh.Needed(false), isNamed):
		return name + " " + value + ";"
	}
	return ""
}
