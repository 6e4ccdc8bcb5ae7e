package web

import (
	"net/http"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/operate"
)

// showAccess answers about a machine, a person, or both.
func showAccess(v *visit) (err error) {
	q := operate.Question{User: v.field("user"), Instance: v.field("instance")}
	for group := range strings.SplitSeq(v.field("groups"), ",") {
		if group = strings.TrimSpace(group); group != "" {
			q.Groups = append(q.Groups, group)
		}
	}
	page := struct {
		operate.Question
		// Answer is why, who or what, if there is one.
		Answer string
		Why    operate.Explanation
		Who    []operate.Grantee
		What   []operate.Reach
		Pager  pager
	}{Question: q}
	switch site, at := v.site(), v.field("at"); {
	case at != "" && (q.User != "" || q.Instance == ""):
		v.note(problem, "a past day can be asked about only for a machine alone")
	case q.User != "" && q.Instance != "":
		page.Answer = "why"
		page.Why, err = site.Why(v.ctx, q)
	case q.Groups != nil && q.User == "":
		v.note(problem, "groups are supposed of a person, so name one")
	case q.Instance != "":
		page.Answer = "who"
		page.Who, err = site.WhoCan(v.ctx, q.Instance, at)
		page.Who, page.Pager = paginate(v, page.Who)
	case q.User != "":
		page.Answer = "what"
		page.What, err = site.WhatCan(v.ctx, q)
		page.What, page.Pager = paginate(v, page.What)
	}
	if v.report(err); err != nil && len(page.What) == 0 {
		page.Answer = ""
	}
	return v.render(http.StatusOK, "access", "Access", page)
}

func showChanges(v *visit) error {
	const days = 30
	q, err := v.question(days)
	if err != nil {
		return err
	}
	page := struct {
		question
		Changes []operate.Change
		Pager   pager
		IsKnown bool
	}{question: q}
	page.Changes, err = v.site().Changes(v.ctx, q.Filter)
	v.report(err)
	page.IsKnown = page.Changes != nil
	slices.Reverse(page.Changes)
	page.Changes, page.Pager = paginate(v, page.Changes)
	return v.render(http.StatusOK, "changes", "Changes to the rules", page)
}

func showReplicas(v *visit) error {
	replicas, err := v.site().Status(v.ctx)
	v.report(err)
	return v.render(http.StatusOK, "replicas", "Replicas", replicas)
}
