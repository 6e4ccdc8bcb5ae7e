package verify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/pins"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/login/pinfile"
)

// named is what the audit logs say that the store has, where a later event may take that back.
type named struct {
	pins    map[string]audit.Event // by their keys in the store
	signIns map[string]audit.Event // that have not expired, by connection
	// A user's sign-ins may be gone if they are from before the first time, and must be if from before the second.
	disconnected, voided map[string]time.Time
	replicas             map[string]string // the run that each chain is in
}

func (c *check) checkLogs(ctx context.Context, checkpoints []audit.StoredCheckpoint) {
	if len(c.Logs)+len(c.Own) == 0 {
		c.note("no audit log was checked, so a record that nothing else names may have been removed")
		return
	}
	n := named{
		pins: map[string]audit.Event{}, signIns: map[string]audit.Event{}, replicas: map[string]string{},
		disconnected: map[string]time.Time{}, voided: map[string]time.Time{},
	}
	verifier := audit.Verifier{Keys: c.records.Keys, Reached: c.Own, Since: c.Since, Fault: c.fault, Note: c.note}
	verifier.Visit = func(event audit.Event, size int) {
		c.count(&c.report.AuditLines, false, int64(size))
		c.checkEvent(ctx, event, n)
	}
	if c.origin != nil {
		verifier.UnsignedUntil = c.origin.UnsignedUntil
	}
	for _, checkpoint := range checkpoints {
		verifier.Reached = append(verifier.Reached, checkpoint.Head)
	}
	for _, path := range audit.InOrder(c.Logs) {
		c.fault(verifier.Read(ctx, path))
	}
	verifier.End()
	c.report.Unsigned += verifier.Unsigned
	c.checkChains(ctx, verifier.Chains(), checkpoints)
	c.checkNamed(ctx, n)
}

func (c *check) checkChains(ctx context.Context, read map[string]bool, checkpoints []audit.StoredCheckpoint) {
	for _, own := range c.Own {
		if _, isRead := read[own.Chain]; !isRead {
			c.fault(fmt.Errorf("the audit log was removed or emptied: it had %d lines of chain %s", own.Sequence, own.Chain))
		}
	}
	places := map[[2]string]bool{} // the hosts and files that these logs are from
	for _, checkpoint := range checkpoints {
		if _, isRead := read[checkpoint.Chain]; isRead && checkpoint.Log != "-" {
			places[[2]string{checkpoint.Host, checkpoint.Log}] = true
		}
	}
	for _, checkpoint := range checkpoints {
		if _, isRead := read[checkpoint.Chain]; isRead || checkpoint.Time.Before(c.Since) {
			continue
		}
		text := fmt.Sprintf("these logs lack chain %s, which is %d lines up to %s that %s wrote to %s",
			checkpoint.Chain, checkpoint.Sequence, checkpoint.Time.Format(time.RFC3339), checkpoint.Host, checkpoint.Log)
		if c.AllChains || len(read) == 0 || places[[2]string{checkpoint.Host, checkpoint.Log}] {
			c.fault(errors.New(text))
		} else {
			c.note(text)
		}
	}
	for _, chain := range slices.Sorted(maps.Keys(read)) {
		if read[chain] {
			c.expect(ctx, c.began, func(ctx context.Context) error {
				return c.exists(ctx, audit.CheckpointKey(chain), "the audit log has that chain")
			})
		}
	}
}

func lineOf(event audit.Event) string {
	return fmt.Sprintf("line %d of chain %s in the audit log", event.Sequence, event.Chain)
}

func (c *check) checkEvent(ctx context.Context, event audit.Event, n named) {
	switch event.Kind {
	case audit.Start:
		n.replicas[event.Chain] = event.Replica
		if c.origin != nil && event.Origin != "" && !slices.Contains(c.origin.IDs, event.Origin) {
			c.fault(signed.Fault{Name: signed.OriginKey, Problem: "was replaced, or the audit log is another store's"})
		}
	case audit.Stop:
		isCut := func(gap history.Gap) bool { return gap.Replica == event.Replica && gap.Until.After(event.Time) }
		if event.Time.Before(c.began) && slices.ContainsFunc(c.coverage.Gaps, isCut) {
			const format = "replica %s stopped in good order, so the end of its history was removed, or is in its state folder"
			c.fault(fmt.Errorf(format, event.Replica))
		}
	case audit.Config:
		if event.Path != "" {
			c.expect(ctx, event.Time, func(ctx context.Context) error {
				return c.exists(ctx, event.Path, lineOf(event)+" names it")
			})
		}
	case audit.Login:
		c.expectConnection(event, n.replicas[event.Chain])
	case audit.Channel, audit.Close:
		if event.Recording != "" {
			id := strings.TrimSuffix(path.Base(filepath.ToSlash(event.Recording)), ".cast")
			c.expectRecording(ctx, id, event.Kind == audit.Close, event.Time, "the audit log")
		}
	case audit.Pin:
		n.pins[event.Path] = event
	case audit.SignIn:
		if event.Expires.After(c.began) {
			n.signIns[event.Connection] = event
		}
	case audit.Request, audit.Approve, audit.Deny, audit.Revoke:
		c.expectRequest(event)
	case audit.Failure, audit.Denial:
		delete(n.signIns, event.Connection) // It was not stored after all.
	case audit.Disconnect:
		n.disconnected[event.User], n.voided[event.User] = event.Time, event.Given
	}
}

// expectConnection holds history to a login, unless history says itself that it cannot know.
func (c *check) expectConnection(event audit.Event, replica string) {
	unsigned, known := c.connections[c.hash(event.Connection)]
	if known && !unsigned || !event.Time.Before(c.coverage.Until) {
		return
	}
	// A connection is in the batch in which it ends, so any later gap may have it.
	inGap := func(gap history.Gap) bool { return gap.Replica == replica && !gap.Until.Before(event.Time) }
	if !slices.ContainsFunc(c.coverage.Gaps, inGap) {
		const format = "is not in the history: the batches of replica %s were removed, or are in its state folder"
		c.fault(signed.Fault{Name: "connection " + event.Connection, Problem: fmt.Sprintf(format, replica)})
	}
}

// checkNamed looks for the pins and sign-ins that no operator has taken away.
func (c *check) checkNamed(ctx context.Context, n named) {
	for _, key := range slices.Sorted(maps.Keys(n.pins)) {
		missing := c.exists(ctx, key, lineOf(n.pins[key])+" names it")
		forgotten, err := pins.New(c.records).ForgottenAt(ctx, pins.InstanceOf(key))
		if err != nil || forgotten.Before(n.pins[key].Time.Add(-history.ClockSkew)) {
			c.fault(missing)
		}
		content, _ := c.records.Read(ctx, key)
		if pin, ok := pinfile.Decode("", content); ok && pin.Made.Before(n.pins[key].Time) &&
			ssh.FingerprintSHA256(pin.Keys[0]) != n.pins[key].Key {
			c.fault(signed.Fault{Name: key, Problem: "is an older pin than " + lineOf(n.pins[key]) + " has: it was put back"})
		}
	}
	listed, _ := auth.List(ctx, c.records) // Any that is at fault has been reported.
	for _, signIn := range listed {
		if signIn.Since.Before(n.voided[signIn.User].Add(-history.ClockSkew)) && signIn.Until.After(c.began) {
			problem := "was voided when " + signIn.User + " was disconnected: it was put back"
			c.fault(signed.Fault{Name: signIn.Object, Problem: problem})
		}
	}
	if len(n.signIns) == 0 {
		return
	}
	// The replica of this log may not have been running for the order.
	orders, err := history.Orders.All(ctx, c.records.Shared)
	c.fault(err)
	for _, order := range orders {
		if until := order.Given.Add(history.ClockSkew); order.Disconnects() && until.After(n.disconnected[order.User]) {
			n.disconnected[order.User] = until
		}
	}
	for _, connection := range slices.Sorted(maps.Keys(n.signIns)) {
		event := n.signIns[connection]
		for _, key := range auth.Objects(event.User, event.Key, event.Claims != nil) {
			if n.disconnected[event.User].Before(event.Time) {
				c.expect(ctx, event.Time, func(ctx context.Context) error {
					return c.exists(ctx, key, lineOf(event)+" has that sign-in of "+event.User)
				})
			}
		}
	}
}
