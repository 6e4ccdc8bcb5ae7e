package web

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/approval"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

// A request is one with what the visitor can do about it. Package approval has the last word on that.
type request struct {
	approval.Summary
	Needs                       *policy.Approvers // nil unless it is pending
	IsOwn, MayDecide, MayRevoke bool
}

func (v *visit) describe(summary approval.Summary) request {
	cfg, r := v.conn.Config(), request{Summary: summary, IsOwn: summary.User == v.conn.User}
	isApprover := cfg.MayApprove(v.conn.Identity, r.Rule)
	if r.State == approval.Pending {
		r.Needs = cfg.ApproversOf(r.Rule)
		r.MayDecide = isApprover && !r.IsOwn && !slices.Contains(r.ApprovedBy, v.conn.User)
	}
	isOpen := r.State == approval.Pending || r.State == approval.Approved
	r.MayRevoke = isOpen && !r.MayDecide && (r.IsOwn || isApprover || cfg.MayOperate(v.conn.Identity))
	return r
}

// An offer is a rule that the visitor may ask for, with what they have filled in.
type offer struct {
	Rule                  string
	Grants                []string
	Approvers             *policy.Approvers
	Lengths               []string
	IsOpen                bool
	For, Instance, Reason string
}

var usualLengths = []time.Duration{15 * time.Minute, time.Hour, 4 * time.Hour, 8 * time.Hour, 24 * time.Hour}

func (v *visit) offers() (offers []offer) {
	rules := v.conn.Config().Requestable(v.conn.Identity)
	for i, rule := range rules {
		isChosen := rule.Name == v.field("rule")
		if i >= pageRows && !isChosen {
			continue
		}
		o := offer{Rule: rule.Name, Grants: config.Grants(rule), Approvers: rule.Approval, IsOpen: isChosen}
		for _, length := range usualLengths {
			if length < time.Duration(rule.Approval.Max) {
				o.Lengths = append(o.Lengths, value.Duration(length).String())
			}
		}
		o.Lengths = append(o.Lengths, rule.Approval.Max.String())
		if o.For = min(value.Duration(time.Hour), rule.Approval.Max).String(); isChosen {
			o.For, o.Instance, o.Reason = cmp.Or(v.field("for"), o.For), v.field("instance"), v.field("reason")
		}
		offers = append(offers, o)
	}
	return offers
}

func showRequests(v *visit) error { return v.renderRequests(http.StatusOK) }

func (v *visit) renderRequests(status int) error {
	within := 24 * time.Hour
	if v.field("all") != "" {
		within = access.MaxLookBack
	}
	all, err := v.conn.Requests(v.ctx, asked, within)
	if err != nil {
		v.note(problem, err.Error())
	}
	page := struct {
		Offers                 []offer
		Waiting, Rest          []request
		MoreWaiting            int
		Pager                  pager
		IsApprover, IsComplete bool
	}{Offers: v.offers(), IsComplete: err == nil, IsApprover: v.conn.Config().IsApprover(v.conn.Identity)}
	for _, summary := range all {
		switch r := v.describe(summary); {
		case !r.MayDecide:
			page.Rest = append(page.Rest, r)
		case len(page.Waiting) < pageRows:
			page.Waiting = append(page.Waiting, r)
		default:
			page.MoreWaiting++
		}
	}
	slices.Reverse(page.Rest)
	slices.SortStableFunc(page.Rest, func(a, b request) int { return rank(b.IsOwn) - rank(a.IsOwn) })
	page.Rest, page.Pager = paginate(v, page.Rest)
	return v.render(status, "requests", "Requests", page)
}

func rank(isFirst bool) int {
	if isFirst {
		return 1
	}
	return 0
}

func ask(v *visit) error {
	length, _ := time.ParseDuration(v.field("for")) // Ask refuses none at all.
	wish := access.Wish{Rule: v.field("rule"), Instance: v.field("instance"), Reason: v.field("reason"), For: length}
	made, err := v.conn.Ask(v.ctx, asked, wish)
	if err != nil {
		v.noteRefusal(err)
		return v.renderRequests(http.StatusUnprocessableEntity)
	}
	return v.redirect("/requests/" + made.ID)
}

// noteRefusal is for the errors of package access, which are meant for the user.
func (v *visit) noteRefusal(err error) { v.note(problem, strings.TrimPrefix(err.Error(), "denied: ")) }

// findRequest reads the closed ones only if it must.
func (v *visit) findRequest() error {
	for _, within := range []time.Duration{0, 24 * time.Hour, access.MaxLookBack} {
		all, err := v.conn.Requests(v.ctx, asked, within)
		if at := slices.IndexFunc(all, func(s approval.Summary) bool { return s.ID == v.r.PathValue("id") }); at >= 0 {
			v.request = all[at]
			return nil
		}
		if err != nil {
			return refusal{http.StatusServiceUnavailable, err.Error()}
		}
	}
	return refusal{http.StatusNotFound, "There is no such request that you may see, in the last 31 days."}
}

func showRequest(v *visit) error { return v.renderRequest(http.StatusOK) }

func (v *visit) renderRequest(status int) error {
	return v.render(status, "request", "Request "+v.request.ID, v.describe(v.request))
}

func decide(v *visit) error {
	kind := audit.Kind(v.field("decision"))
	if !slices.Contains([]audit.Kind{audit.Approve, audit.Deny, audit.Revoke}, kind) {
		return badInput("A decision is approve, deny or revoke.")
	}
	decided, err := v.conn.Decide(asked, kind, v.request.ID)
	if err == nil {
		v.request = decided.Summary()
	}
	if err == nil && kind == audit.Revoke {
		err = v.conn.ConfirmRevocation(v.ctx, decided)
	}
	if err != nil {
		v.noteRefusal(err)
		return v.renderRequest(http.StatusUnprocessableEntity)
	}
	return v.redirect("/requests/" + decided.ID)
}
