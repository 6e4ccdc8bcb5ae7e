// Package target has the types for instances, nodes and containers, and the parser of their names.
// It does no I/O.
package target

import (
	"cmp"
	"strings"
	"time"
)

// A Scope is where to look and whom to act as. An empty field is left to the environment.
type Scope struct {
	Profile string
	Region  string

	// Role is assumed with the profile's credentials.
	Role       string
	ExternalID string
}

// A Place is one region of one account, with the suffix that names there take, if any.
type Place struct {
	Suffix string
	Scope  Scope
}

func (p Place) String() string {
	var parts []string
	if p.Scope.Profile != "" {
		parts = append(parts, "profile "+p.Scope.Profile)
	}
	if p.Scope.Region != "" {
		parts = append(parts, "region "+p.Scope.Region)
	}
	return cmp.Or(strings.Join(parts, ", "), "the current profile")
}

// Kind is what sort of thing a target is.
type Kind string

// The kinds of target.
const (
	Instance Kind = "instance" // in EC2
	Node     Kind = "node"     // outside EC2, and managed by Systems Manager
)

// A Target is one thing to reach.
type Target struct {
	Kind  Kind
	ID    string
	Name  string
	Scope Scope

	// LookedUp says that the facts have been asked for.
	LookedUp bool
	Facts
}

// Facts are what a lookup tells of a target. What is not known is empty.
type Facts struct {
	State      string // as EC2 names it, such as "running"
	Platform   string // "linux", "windows" or "macos"
	PrivateIP  string
	PrivateDNS string
	Account    string
	Tags       map[string]string
	Agent      string // "online", "offline" or "unregistered"

	Region   string
	Zone     string
	System   string // such as "Ubuntu 24.04", or no more than "Linux/UNIX" where only EC2 was asked
	Type     string
	Image    string
	Launched time.Time
}

// ByID returns the target with an instance's or a node's id, which needs no lookup.
func ByID(id string, scope Scope) Target {
	kind := Instance
	if strings.HasPrefix(id, "mi-") {
		kind = Node
	}
	return Target{Kind: kind, ID: id, Scope: scope}
}

// An Identity tells one machine from all others.
type Identity struct{ id, region string }

// Identity adds the region to an id of the old, short kind, which is unique only there.
func (t Target) Identity() Identity {
	if IsUniqueID(t.ID) {
		return Identity{id: t.ID}
	}
	return Identity{t.ID, cmp.Or(t.Region, t.Scope.Region)}
}
