// Package history keeps, in the store that replicas share, who is connected, who has been, and
// who is to be disconnected. The audit log remains the full record.
package history

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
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

	Started time.Time `json:"started"`
	// Ended is zero while the connection is open.
	Ended  time.Time `json:"ended,omitzero"`
	Reason string    `json:"reason,omitempty"`

	Instances []Instance `json:"instances"`
	// Recordings are the ids that `ssm-gatewayd recording` takes.
	Recordings []string `json:"recordings"`
	// Truncated says that one of those two lists reached its cap.
	Truncated bool `json:"truncated,omitempty"`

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
}

const (
	maxListed      = 1000
	maxRouteLength = 512
)

func newSummary(replica string, login audit.Event, now time.Time) *Summary {
	return &Summary{
		Connection: login.Connection,
		Replica:    replica,
		User:       login.User,
		Key:        login.Key,
		Source:     login.Source,
		Route:      strings.Clone(login.Route[:min(len(login.Route), maxRouteLength)]),
		Started:    now,
		Instances:  []Instance{},
		Recordings: []string{},
	}
}

// add counts an event of the connection's. Its lists only grow at their ends, so a copy of the
// Summary stays valid.
func (s *Summary) add(event audit.Event) {
	switch event.Kind {
	case audit.Denial:
		s.Denials++
	case audit.Failure:
		s.Failures++
	case audit.Channel:
		s.Channels++
		s.addVisit(event)
		if event.Recording != "" {
			s.Recordings = appendNew(s, s.Recordings, event.Connection+"-"+strconv.Itoa(event.Channel))
		}
	case audit.Close:
		s.addVisit(event)
		if event.BytesIn != nil && event.BytesOut != nil {
			s.BytesIn += *event.BytesIn
			s.BytesOut += *event.BytesOut
		}
	}
}

func (s *Summary) addVisit(event audit.Event) {
	if event.Instance == "" {
		return
	}
	s.Instances = appendNew(s, s.Instances, Instance{
		ID:         event.Instance,
		Name:       event.InstanceName,
		AWSAccount: event.AWSAccount,
		Region:     event.Region,
		Mode:       event.Mode,
		OSUser:     event.OSUser,
	})
}

func appendNew[T comparable](owner *Summary, list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	if len(list) == maxListed {
		owner.Truncated = true
		return list
	}
	return append(list, item)
}
