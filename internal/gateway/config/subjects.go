package config

import (
	"maps"
	"slices"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

// A subject is a user or a group, as a rule names one.
type subject struct {
	name    string
	isGroup bool
}

func subjectsOf(users, groups []string) (subjects []subject) {
	for _, user := range users {
		subjects = append(subjects, subject{name: user})
	}
	for _, group := range groups {
		subjects = append(subjects, subject{name: group, isGroup: true})
	}
	return subjects
}

// A subjectIndex finds the rules that apply to the same people as another, without comparing it with each.
type subjectIndex struct {
	users   map[string]policy.User
	members map[string][]string // of each group, in order
	rules   policy.Rules
	naming  map[subject][]int     // the positions in rules
	peers   map[subject][]subject // a cache for peersOf
}

func (c *Config) indexSubjects(rules policy.Rules) subjectIndex {
	index := subjectIndex{
		users: c.Users, members: map[string][]string{},
		rules: rules, naming: map[subject][]int{}, peers: map[subject][]subject{},
	}
	for _, name := range slices.Sorted(maps.Keys(c.Users)) {
		for _, group := range c.Users[name].Groups {
			index.members[group] = append(index.members[group], name)
		}
	}
	for i, rule := range rules {
		for _, named := range subjectsOf(rule.Users, rule.Groups) {
			index.naming[named] = append(index.naming[named], i)
		}
	}
	return index
}

// people returns the users that a subject stands for. A group with none listed stands for itself, since its
// members may come from a sign-in or a certificate.
func (x subjectIndex) people(of subject) []subject {
	if members := x.members[of.name]; of.isGroup && members != nil {
		return subjectsOf(members, nil)
	}
	return []subject{of}
}

// covering returns the subjects that stand for one of people's results.
func (x subjectIndex) covering(person subject) []subject {
	if person.isGroup {
		return []subject{person}
	}
	return subjectsOf([]string{person.name}, x.users[person.name].Groups)
}

// peersOf returns the subjects of the indexed rules that have somebody in common with one.
func (x subjectIndex) peersOf(one subject) []subject {
	if peers, known := x.peers[one]; known {
		return peers
	}
	found := map[subject]bool{}
	for _, person := range x.people(one) {
		for _, peer := range x.covering(person) {
			if x.naming[peer] != nil {
				found[peer] = true
			}
		}
	}
	x.peers[one] = slices.Collect(maps.Keys(found))
	return x.peers[one]
}

// sharing returns, in order, the indexed rules that apply to somebody to whom rule applies.
func (x subjectIndex) sharing(rule *policy.Rule) (rules policy.Rules) {
	peers := map[subject]bool{}
	var positions []int
	for _, named := range subjectsOf(rule.Users, rule.Groups) {
		for _, peer := range x.peersOf(named) {
			if !peers[peer] {
				peers[peer] = true
				positions = append(positions, x.naming[peer]...)
			}
		}
	}
	slices.Sort(positions)
	for _, i := range slices.Compact(positions) {
		rules = append(rules, x.rules[i])
	}
	return rules
}

// ofBoth names those to whom two rules apply.
func (x subjectIndex) ofBoth(a, b *policy.Rule) (who string) {
	inB := map[subject]bool{}
	for _, named := range subjectsOf(b.Users, b.Groups) {
		inB[named] = true
	}
	for _, named := range subjectsOf(a.Users, a.Groups) {
		for _, person := range x.people(named) {
			switch {
			case !slices.ContainsFunc(x.covering(person), func(s subject) bool { return inB[s] }):
			case who == "":
				who = person.String()
			case who != person.String():
				return who + " and others"
			}
		}
	}
	return who
}

func (s subject) String() string {
	if s.isGroup {
		return "the group " + s.name
	}
	return s.name
}
