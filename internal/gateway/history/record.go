package history

import (
	"slices"
	"strings"
	"time"
)

const (
	// maxListed is how long a summary's list grows before the summary is queued, and goes on with empty ones.
	maxListed      = 1000
	maxRouteLength = 512
)

// A Record is the summary of an open connection. A nil one records nothing.
type Record struct {
	publisher *Publisher
	// The publisher's lock guards summary. Its lists only grow at their ends, so a copy stays valid.
	summary Summary
}

// Open begins the record of a connection, from the Connection, User, Key, Source, Route and Browser of a summary.
func (p *Publisher) Open(summary Summary) *Record {
	summary.Replica = p.name
	summary.Route = strings.Clone(summary.Route[:min(len(summary.Route), maxRouteLength)])
	summary.Started = time.Now().UTC()
	record := &Record{publisher: p, summary: summary.withoutLists()}
	record.update(func(s *Summary) {
		p.open[record] = struct{}{}
		p.noteLocked([]Summary{*s}, nil)
	})
	return record
}

func (s Summary) withoutLists() Summary {
	s.Instances, s.Recordings = []Instance{}, []string{}
	return s
}

func (r *Record) update(change func(*Summary)) {
	if r == nil {
		return
	}
	r.publisher.mu.Lock()
	defer r.publisher.mu.Unlock()
	change(&r.summary)
	r.publisher.changed = true
}

// Denied counts a refused request.
func (r *Record) Denied() { r.update(func(s *Summary) { s.Denials++ }) }

// Failed counts a request that was allowed, and failed.
func (r *Record) Failed() { r.update(func(s *Summary) { s.Failures++ }) }

// OpenedChannel counts a channel.
func (r *Record) OpenedChannel() { r.update(func(s *Summary) { s.Channels++ }) }

// Reached lists an instance, unless its ID is empty.
func (r *Record) Reached(instance Instance) {
	r.update(func(s *Summary) {
		if instance.ID != "" && !slices.Contains(s.Instances, instance) {
			r.extendLocked([]Instance{instance}, []string{})
		}
	})
}

// Recorded lists a recording.
func (r *Record) Recorded(id string) {
	r.update(func(*Summary) { r.extendLocked([]Instance{}, []string{id}) })
}

func (r *Record) extendLocked(instances []Instance, recordings []string) {
	s := &r.summary
	if len(s.Instances) == maxListed || len(s.Recordings) == maxListed {
		r.publisher.queueLocked(*s)
		reached := s.Instances[max(0, len(s.Instances)-1):]
		*s = s.withoutLists()
		// A filter must find the instance beside its recordings.
		s.Instances = append(s.Instances, reached...)
	}
	s.Instances, s.Recordings = append(s.Instances, instances...), append(s.Recordings, recordings...)
	added := *s
	added.Instances, added.Recordings = instances, recordings
	r.publisher.noteLocked([]Summary{added}, nil)
}

// Did keeps an action, to which it adds the time, the connection and the user.
func (r *Record) Did(action Action) {
	r.update(func(s *Summary) {
		action.Time, action.Connection, action.User = time.Now().UTC(), s.Connection, s.User
		p := r.publisher
		p.noteLocked(nil, []Action{action})
		if p.makeRoomLocked(action.size()) {
			p.actions = append(p.actions, action)
		}
	})
}

// Carried adds the bytes of a channel that has closed.
func (r *Record) Carried(in, out int64) {
	r.update(func(s *Summary) {
		s.BytesIn += in
		s.BytesOut += out
	})
}

// Close queues the summary for the history.
func (r *Record) Close(reason string) {
	r.update(func(s *Summary) {
		s.Ended = time.Now().UTC()
		s.Reason = reason
		p := r.publisher
		delete(p.open, r)
		p.noteLocked([]Summary{s.withoutLists()}, nil)
		p.queueLocked(*s)
	})
}
