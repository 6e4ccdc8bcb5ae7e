// Package history keeps, in the store that replicas share, who is connected, who has been, what they did, and what
// operators have ordered.
//
// Each run of a replica writes numbered batches. The batch that it is filling is in its journal on disk, which
// outlives a crash, and in its report in the store, which others read. So a reader can tell whether it has seen
// everything.
package history

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const formatVersion = 1

// A Summary is one connection. Programs depend on these names.
type Summary struct {
	Connection string `json:"connection"`
	Replica    string `json:"replica"`
	User       string `json:"user"`
	Key        string `json:"key"`
	Source     string `json:"source"`
	Route      string `json:"route"`
	// Browser says that it was the console's terminal.
	Browser bool `json:"browser,omitempty"`

	Started time.Time `json:"started"`
	// Ended is zero while the connection is open.
	Ended  time.Time `json:"ended,omitzero"`
	Reason string    `json:"reason,omitempty"`

	Instances []Instance `json:"instances"`
	// Recordings are the ids that `ssm-gatewayd recording` takes.
	Recordings []string `json:"recordings"`
	// Truncated says that a gateway that did not sign left something out of those two lists.
	Truncated bool `json:"truncated,omitempty"`
	// Unsigned says that it is from such a gateway.
	Unsigned bool `json:"unsigned,omitempty"`

	Channels int `json:"channels"`
	Denials  int `json:"denials"`
	Failures int `json:"failures"`
	// The bytes are those of the channels that have closed.
	BytesIn  int64 `json:"bytes_in"`
	BytesOut int64 `json:"bytes_out"`
}

// An Instance is one that a connection reached, as it was named then.
type Instance struct {
	ID         string `json:"id"`
	Name       string `json:"name"`
	AWSAccount string `json:"aws_account"`
	Region     string `json:"region"`
	Mode       string `json:"mode"`
	OSUser     string `json:"os_user"`

	Account string `json:"account,omitempty"` // its name in the configuration
	Target  string `json:"target,omitempty"`  // as the user wrote it
	Request string `json:"request,omitempty"` // as in the audit log
	// These are where a tunnel or a local forward led. Host is empty for a port of the instance itself.
	Host   string `json:"host,omitempty"`
	Port   int    `json:"port,omitempty"`
	Socket string `json:"socket,omitempty"`
}

// Place names its account and region, which tell namesakes apart.
func (i Instance) Place() string {
	return strings.TrimSpace(cmp.Or(i.Account, i.AWSAccount) + " " + i.Region)
}

// An Action is a session's start, or something that sftp or scp did to a file.
type Action struct {
	Time       time.Time `json:"time"`
	Connection string    `json:"connection"`
	User       string    `json:"user"`
	Instance   Instance  `json:"instance"`
	Recording  string    `json:"recording,omitempty"`

	Command   string `json:"command,omitempty"`
	Operation string `json:"operation,omitempty"`
	Path      string `json:"path,omitempty"`
	NewPath   string `json:"new_path,omitempty"`
}

// size is about that of the action's JSON.
func (a Action) size() int { return 400 + len(a.Command) + len(a.Path) + len(a.NewPath) }

// A merger joins the summaries of each connection. One may be in several batches, each with a part of its lists.
type merger struct {
	summaries  map[string]*Summary // by their keys
	instances  map[listed[Instance]]bool
	recordings map[listed[string]]bool
}

type listed[T comparable] struct {
	connection string
	item       T
}

func newMerger() merger {
	return merger{map[string]*Summary{}, map[listed[Instance]]bool{}, map[listed[string]]bool{}}
}

// key keeps an unsigned summary from changing a signed one.
func (s Summary) key() string {
	if s.Unsigned {
		return s.Connection + " unsigned"
	}
	return s.Connection
}

func (m merger) add(part Summary) {
	whole := m.summaries[part.key()]
	if whole == nil {
		m.summaries[part.key()] = &part
		return
	}
	instances := union(m.instances, part.key(), whole.Instances, part.Instances)
	recordings := union(m.recordings, part.key(), whole.Recordings, part.Recordings)
	if part.progress(*whole) >= 0 {
		*whole = part
	}
	whole.Instances, whole.Recordings = instances, recordings
}

// progress is positive if s is a later state of the connection than other.
func (s Summary) progress(other Summary) int {
	switch {
	case s.EndedInOrder() && !other.EndedInOrder():
		return 1
	case other.EndedInOrder() && !s.EndedInOrder():
		return -1
	}
	return cmp.Or(s.Ended.Compare(other.Ended), cmp.Compare(s.Channels, other.Channels))
}

// union keeps in seen what it has returned for a connection, so that many parts take linear time.
func union[T comparable](seen map[listed[T]]bool, connection string, list, more []T) []T {
	if len(list) > 0 && !seen[listed[T]{connection, list[0]}] {
		list, more = []T{}, slices.Concat(list, more)
	}
	for _, item := range more {
		if key := (listed[T]{connection, item}); !seen[key] {
			seen[key] = true
			list = append(list, item)
		}
	}
	return list
}

// all returns the connections from the oldest.
func (m merger) all() []Summary {
	all := make([]Summary, 0, len(m.summaries))
	for _, summary := range m.summaries {
		all = append(all, *summary)
	}
	slices.SortFunc(all, ByStart)
	return all
}

// ByStart orders connections from the oldest.
func ByStart(a, b Summary) int {
	return cmp.Or(a.Started.Compare(b.Started), strings.Compare(a.Connection, b.Connection))
}
