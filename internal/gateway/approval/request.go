// Package approval keeps requests for access, and what has been decided about them, in the replicas' store.
package approval

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

// A Refusal is a request or a decision that is not allowed, as opposed to one that failed. The user may read it.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// An Act is something that a person did, with the proof of who they were.
type Act struct {
	At      time.Time `json:"at"`
	User    string    `json:"user"`
	Subject string    `json:"subject,omitempty"`
	Key     string    `json:"key,omitempty"`
	Groups  []string  `json:"groups,omitempty"`
}

// ActOf returns someone's act, now. It keeps only the groups that the policy names, since a provider may send
// thousands.
func ActOf(p *policy.Policy, id policy.Identity) Act {
	act := Act{At: time.Now().UTC(), User: id.User, Key: id.Fingerprint(), Groups: p.NamedGroupsOf(id)}
	if id.SignIn != nil {
		act.Subject = id.SignIn.Subject
	}
	return act
}

// mayBeSamePerson also takes ann, who has a listed key, for the ann@example.com who signs in.
func (a Act) mayBeSamePerson(b Act) bool {
	isMailboxOf := func(name, address string) bool {
		mailbox, _, _ := strings.Cut(address, "@")
		return strings.EqualFold(name, mailbox)
	}
	return strings.EqualFold(a.User, b.User) || isMailboxOf(a.User, b.User) || isMailboxOf(b.User, a.User) ||
		a.Subject != "" && a.Subject == b.Subject || a.Key != "" && a.Key == b.Key
}

// A Request is one user's, for one rule. It is stored, so its names must not change.
type Request struct {
	ID    string `json:"id"`
	Asked Act    `json:"asked"`
	// Vouched are those of their groups that a provider or a CA gave them.
	Vouched       []string `json:"vouched,omitempty"`
	Rule          string   `json:"rule"`
	Instance      string   `json:"instance,omitempty"`
	InstanceName  string   `json:"instance_name,omitempty"`
	InstancePlace string   `json:"instance_place,omitempty"` // its region and account
	Seconds       int64    `json:"seconds"`
	Reason        string   `json:"reason"`
	// Extent is what the rule granted then, and Grants the same in words.
	Extent policy.Extent `json:"extent"`
	Grants []string      `json:"grants"`

	Approvals []Act `json:"approvals,omitempty"`
	// Approved is when there were enough of those.
	Approved time.Time `json:"approved,omitzero"`
	Denied   *Act      `json:"denied,omitempty"`
	Revoked  *Act      `json:"revoked,omitempty"`
}

// NewID returns an id that is short enough to type.
func NewID() string { return strings.ToLower(rand.Text()[:10]) }

// A State is how a request stands.
type State string

// The states.
const (
	Pending  State = "pending"
	Approved State = "approved"
	Denied   State = "denied"
	Revoked  State = "revoked"
	Expired  State = "expired" // Nobody decided in time.
	Ended    State = "ended"   // Its time is up.
)

// pendingLife is how long a request waits for a decision.
const pendingLife = 24 * time.Hour

// Length is how long the request is for.
func (r Request) Length() time.Duration { return time.Duration(r.Seconds) * time.Second }

// Closes returns when the request stops being pending or approved, unless something more is decided.
func (r Request) Closes() time.Time {
	switch {
	case r.Revoked != nil:
		return r.Revoked.At
	case r.Denied != nil:
		return r.Denied.At
	case r.Approved.IsZero():
		return r.Asked.At.Add(pendingLife)
	}
	return r.Approved.Add(r.Length())
}

// State returns how the request stands now.
func (r Request) State() State {
	switch isOpen := time.Now().Before(r.Closes()); {
	case r.Revoked != nil:
		return Revoked
	case r.Denied != nil:
		return Denied
	case r.Approved.IsZero() && isOpen:
		return Pending
	case r.Approved.IsZero():
		return Expired
	case isOpen:
		return Approved
	}
	return Ended
}

// Approval returns what the request grants, or has granted. It is meaningful once Approved is set.
func (r Request) Approval() policy.Approval {
	approval := policy.Approval{
		Request: r.ID, Rule: r.Rule, Subject: r.Asked.Subject, Extent: r.Extent, Instance: r.Instance,
		Since: r.Approved, Until: r.Closes(),
	}
	for _, act := range r.Approvals {
		approval.Approvers = append(approval.Approvers, act.Groups)
	}
	return approval
}

// IsVoid reports whether an open request can grant nothing under a policy, even once it is approved.
func (r Request) IsVoid(p *policy.Policy) bool {
	approval, approvers := r.Approval(), p.ApproversOf(r.Rule)
	switch state := r.State(); {
	case state != Pending && state != Approved:
		return false
	case state == Pending && approvers != nil:
		approval.Since, approval.Approvers = time.Now(), slices.Repeat([][]string{approvers.By}, int(approvers.Count))
	}
	return !p.Honours(approval, r.Asked.User, r.Vouched)
}

// IsVisibleTo reports whether someone may know of the request.
func (r Request) IsVisibleTo(p *policy.Policy, id policy.Identity) bool {
	return r.Asked.User == id.User || p.MayApprove(id, r.Rule) || p.MayAudit(id)
}

// A Decision changes a request in someone's name, or returns a [Refusal].
type Decision func(r *Request, p *policy.Policy, id policy.Identity) error

func (r *Request) mayDecide(p *policy.Policy, id policy.Identity) error {
	switch state := r.State(); {
	case r.Asked.mayBeSamePerson(ActOf(p, id)):
		return Refusal("nobody may decide their own request; to withdraw it, use revoke")
	case p.ApproversOf(r.Rule) == nil:
		return Refusal(fmt.Sprintf("the rule %s no longer takes requests", r.Rule))
	case !p.MayApprove(id, r.Rule):
		return Refusal(fmt.Sprintf("%s is no approver of the rule %s", id.User, r.Rule))
	case state != Pending:
		return Refusal(fmt.Sprintf("request %s is already %s", r.ID, state))
	}
	return nil
}

// Approve is a [Decision]. The time runs from the last approval that is needed.
func Approve(r *Request, p *policy.Policy, id policy.Identity) error {
	if err := r.mayDecide(p, id); err != nil {
		return err
	}
	if r.IsVoid(p) {
		return Refusal(fmt.Sprintf("the rules have changed, so that request %s would grant nothing", r.ID))
	}
	act, approvers := ActOf(p, id), p.ApproversOf(r.Rule)
	if slices.ContainsFunc(r.Approvals, act.mayBeSamePerson) {
		return Refusal(fmt.Sprintf("you have approved request %s already, and it needs someone else too", r.ID))
	}
	r.Approvals = append(slices.Clone(r.Approvals), act)
	if approvers.IsMetBy(r.Approval().Approvers) {
		r.Approved = act.At
		r.Seconds = min(r.Seconds, int64(time.Duration(approvers.Max).Seconds()))
	}
	return nil
}

// Deny is a [Decision].
func Deny(r *Request, p *policy.Policy, id policy.Identity) error {
	err := r.mayDecide(p, id)
	if err == nil {
		r.Denied = new(ActOf(p, id))
	}
	return err
}

// ErrRevoked says that there is nothing to change. Whoever could not confirm a revocation may try that again.
const ErrRevoked = Refusal("the request is already revoked")

// Revoke is a [Decision], for the user who asked, an approver or an operator.
func Revoke(r *Request, p *policy.Policy, id policy.Identity) error {
	switch state := r.State(); {
	case r.Asked.User != id.User && !p.MayApprove(id, r.Rule) && !p.MayOperate(id):
		return Refusal("only whoever asked, an approver or an operator may revoke a request")
	case state == Revoked:
		return ErrRevoked
	case state != Pending && state != Approved:
		return Refusal(fmt.Sprintf("request %s is already %s", r.ID, state))
	default:
		r.Revoked = new(ActOf(p, id))
	}
	return nil
}

// A Summary is a request as people and programs see it. Programs depend on these names.
type Summary struct {
	ID            string    `json:"id"`
	State         State     `json:"state"`
	User          string    `json:"user"`
	Rule          string    `json:"rule"`
	Instance      string    `json:"instance"`
	InstanceName  string    `json:"instance_name"`
	InstancePlace string    `json:"instance_place,omitempty"`
	Grants        []string  `json:"grants"`
	Seconds       int64     `json:"seconds"`
	Reason        string    `json:"reason"`
	Asked         time.Time `json:"asked"`
	// Until is when it stops, or stopped, being pending or approved.
	Until      time.Time `json:"until"`
	ApprovedBy []string  `json:"approved_by"`
	DeniedBy   string    `json:"denied_by,omitempty"`
	RevokedBy  string    `json:"revoked_by,omitempty"`
}

// Summary returns the request as it stands now.
func (r Request) Summary() Summary {
	summary := Summary{
		ID: r.ID, State: r.State(), User: r.Asked.User, Rule: r.Rule, Instance: r.Instance, InstanceName: r.InstanceName,
		Grants: r.Grants, Seconds: r.Seconds, Reason: r.Reason, Asked: r.Asked.At, Until: r.Closes(), ApprovedBy: []string{},
		InstancePlace: r.InstancePlace,
	}
	for _, act := range r.Approvals {
		summary.ApprovedBy = append(summary.ApprovedBy, act.User)
	}
	if r.Denied != nil {
		summary.DeniedBy = r.Denied.User
	}
	if r.Revoked != nil {
		summary.RevokedBy = r.Revoked.User
	}
	return summary
}

// Where names the instances that the request is for.
func (s Summary) Where() string {
	where := s.Instance
	if where == "" {
		return "all of the rule's instances"
	}
	if s.InstanceName != "" {
		where = fmt.Sprintf("%s (%s)", s.InstanceName, s.Instance)
	}
	if s.InstancePlace != "" {
		where += " in " + s.InstancePlace
	}
	return where
}
