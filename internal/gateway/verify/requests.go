package verify

import (
	"context"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/approval"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
)

// A requestState has the events that a stored request bears out.
type requestState []act

type act struct {
	kind audit.Kind
	user string // empty if only the first of its kind is stored
}

func (c *check) checkRequests(ctx context.Context) {
	all, err := approval.NewLedger(c.records).Read(ctx, time.Time{}, time.Now().AddDate(0, 0, 1))
	c.fault(err)
	c.requests = map[string]requestState{}
	for _, r := range all {
		state := requestState{{kind: audit.Request}}
		for _, approved := range r.Approvals {
			state = append(state, act{audit.Approve, approved.User})
		}
		if r.Denied != nil {
			state = append(state, act{kind: audit.Deny})
		}
		if r.Revoked != nil {
			state = append(state, act{kind: audit.Revoke})
		}
		c.requests[r.ID] = state
		c.count(&c.report.Requests, false, 0)
	}
}

// expectRequest holds the store to an event, which is written after what it tells of.
func (c *check) expectRequest(event audit.Event) {
	wanted := act{kind: event.Kind}
	if event.Kind == audit.Approve {
		wanted.user = event.User
	}
	if event.Time.Before(c.began) && !slices.Contains(c.requests[event.Request], wanted) {
		problem := "was removed, or an older state of it was put back: " + lineOf(event) + " has its " + string(event.Kind)
		c.fault(signed.Fault{Name: "request " + event.Request, Problem: problem})
	}
}
