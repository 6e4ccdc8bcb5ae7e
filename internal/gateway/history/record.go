package history

import (
	"slices"
	"strings"
	"time"
)

const (
	maxListed      = 1000
	maxRouteLength = 512
)

// A Record is the summary of an open connection. A nil one records nothing.
type Record struct {
	publisher *Publisher
	// The publisher's lock guards summary. Its lists only grow at their ends, so a copy stays valid.
	summary Summary
}

// Open begins the record of a connection, from the Connection, User, Key, Source and Route of a summary.
func (p *Publisher) Open(summary Summary) *Record {
	summary.Replica = p.name
	summary.Route = strings.Clone(summary.Route[:min(len(summary.Route), maxRouteLength)])
	summary.Started = time.Now().UTC()
	summary.Instances, summary.Recordings = []Instance{}, []string{}
	record := &Record{publisher: p, summary: summary}
	record.update(func(*Summary) { p.open[record] = struct{}{} })
	return record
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
	if instance.ID != "" {
		r.update(func(s *Summary) { s.Instances = appendNew(s, s.Instances, instance) })
	}
}

// Recorded lists a recording.
func (r *Record) Recorded(id string) {
	r.update(func(s *Summary) { s.Recordings = appendNew(s, s.Recordings, id) })
}

// Carried adds the bytes of a channel that has closed.
func (r *Record) Carried(in, out int64) {
	r.update(func(s *Summary) {
		s.BytesIn += in
		s.BytesOut += out
	})
}

// Close queues the summary for the history. Later changes are ignored.
func (r *Record) Close(reason string) {
	r.update(func(s *Summary) {
		s.Ended = time.Now().UTC()
		s.Reason = reason
		p := r.publisher
		delete(p.open, r)
		if len(p.ended) == maxUnwritten {
			p.ended = p.ended[1:]
			p.dropped++
		}
		p.ended = append(p.ended, *s)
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
