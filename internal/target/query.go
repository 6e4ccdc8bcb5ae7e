package target

import (
	"slices"
	"strings"
)

// A Query is a name to resolve, and where to look for it.
type Query struct {
	Name  string
	Scope Scope
	// Regions, if there are any, are all searched in place of the scope's own.
	Regions []string
	// Account, if it is set, is the number of the account that a match must be in.
	Account string

	// Any says that any one of several matches will do.
	Any bool
	// Nodes says when to search the nodes outside EC2.
	Nodes NodeSearch
	// WithContainers is for a caller that needs no sshd.
	WithContainers bool

	// Word is the target as it was typed, for messages.
	Word string
	// Others are the other readings of the word. All are looked up, and those that match must agree.
	Others []Query
	// Namesakes are the readings that an alias of the same name hides. They must match the
	// alias's machine or nothing, and never stand in for it.
	Namesakes []Query
}

// NodeSearch says when a lookup goes beyond EC2.
type NodeSearch int

// The kinds of NodeSearch.
const (
	NodesIfNoInstance NodeSearch = iota
	NodesAlways
	NodesNever
)

// Scopes returns the scopes to search. There is at least one.
func (q Query) Scopes() []Scope {
	if len(q.Regions) == 0 {
		return []Scope{q.Scope}
	}
	var scopes []Scope
	for _, region := range q.Regions {
		scope := q.Scope
		scope.Region = region
		scopes = append(scopes, scope)
	}
	return scopes
}

// Readings returns the query itself and then its others, each standing alone.
func (q Query) Readings() []Query {
	readings := append([]Query{q}, q.Others...)
	for i := range readings {
		readings[i].Others, readings[i].Namesakes = nil, nil
		readings[i].Word, readings[i].Nodes, readings[i].WithContainers = q.Word, q.Nodes, q.WithContainers
	}
	return readings
}

// Within narrows a query to the scope in which its target was found, so that a second lookup stays there.
func (q Query) Within(scope Scope) Query {
	var kept []Query
	for _, reading := range q.Readings() {
		if IsID(reading.Name) || slices.Contains(reading.Scopes(), scope) {
			reading.Scope, reading.Regions = scope, nil
			kept = append(kept, reading)
		}
	}
	if len(kept) == 0 {
		return q
	}
	kept[0].Others = kept[1:]
	return kept[0]
}

// IsSelector reports whether a name selects machines by their tags or their group, rather than naming one.
func IsSelector(name string) bool { return strings.ContainsAny(name, "=:") }
