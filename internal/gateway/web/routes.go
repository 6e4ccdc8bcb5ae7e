package web

import (
	"net/http"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

// A Permission says who may use a route. Its zero value lets nobody.
type Permission string

// The permissions.
const (
	Anyone Permission = "anyone"
	// Member is whoever is signed in. What they are shown, and may do, is then up to the rules.
	Member Permission = "member"
	// Party is whoever may know of the request in the path: who asked, its approvers, and auditors.
	Party Permission = "party"
	// Owner is the user of the connection or recording in the path, or an auditor.
	Owner    Permission = "owner"
	Auditor  Permission = "auditor" // or an operator
	Operator Permission = "operator"
)

// A Route is one entry of the table.
type Route struct {
	Pattern string
	May     Permission

	serve func(*visit) error
	// cost is the memory that a request may hold, which counts against the user's budget.
	cost int64
}

// IsSocket reports whether the route is a websocket's.
func (r Route) IsSocket() bool { return strings.HasSuffix(r.Pattern, "/socket") }

const (
	light = 256 << 10
	heavy = 8 << 20
)

// Routes returns all that the console serves. No GET changes anything but the provider's callback, which works only
// in the browser that began the sign-in, and a websocket, which only the console's own pages can open.
func Routes() []Route {
	return []Route{
		{"GET /static/{file...}", Anyone, serveStatic, 0},
		{"GET /link", Anyone, showLink, 0},
		{"POST /link", Anyone, useLink, 0},
		{"POST /signin", Anyone, beginSignIn, 0},
		{"GET /callback", Anyone, finishSignIn, 0},
		{"POST /signout", Anyone, signOut, 0},

		{"GET /{$}", Member, showHome, light},
		{"GET /machines", Member, showMachines, heavy},
		{"GET /terminal", Member, showTerminal, heavy},
		{"GET /terminal/socket", Member, serveTerminal, light},

		{"GET /requests", Member, showRequests, heavy},
		{"POST /requests", Member, ask, light},
		{"GET /requests/{id}", Party, showRequest, light},
		{"POST /requests/{id}", Party, decide, light},

		{"GET /history", Member, showHistory, heavy},
		{"GET /history.csv", Member, exportHistory, 3 * heavy},
		{"GET /connections/{id}", Owner, showConnection, heavy},
		{"GET /connections/{id}/verdict", Owner, showVerdict, heavy},
		{"GET /recordings/{id}", Owner, showRecording, heavy},
		{"GET /recordings/{id}/verdict", Owner, showVerdict, heavy},
		{"POST /recordings/{id}/reel", Owner, serveReel, heavy},
		{"GET /recordings/{id}/socket", Owner, serveWatcher, 4 * light},

		{"GET /live", Auditor, showLive, heavy},
		{"GET /live/socket", Auditor, serveLive, 4 * light},
		{"GET /live/end", Operator, confirmEnd, light},
		{"POST /live/end", Operator, end, light},

		{"GET /access", Auditor, showAccess, heavy},
		{"GET /access/changes", Auditor, showChanges, heavy},
		{"GET /access/replicas", Auditor, showReplicas, heavy},

		{"/", Anyone, func(*visit) error { return errNoPage }, 0},
	}
}

var errNoPage = refusal{http.StatusNotFound, "There is no such page."}

// permit returns the condition on which the visitor may use a route. It looks up what the path names.
func (v *visit) permit(may Permission) (func(*config.Config, policy.Identity) bool, error) {
	always := func(*config.Config, policy.Identity) bool { return true }
	switch may {
	case Member:
		return always, nil
	case Party:
		return always, v.findRequest()
	case Owner:
		err := v.findConnection()
		return func(cfg *config.Config, id policy.Identity) bool {
			return v.connection != nil && v.connection.User == id.User || cfg.MayAudit(id)
		}, err
	case Auditor:
		return func(cfg *config.Config, id policy.Identity) bool { return cfg.MayAudit(id) }, nil
	case Operator:
		return func(cfg *config.Config, id policy.Identity) bool { return cfg.MayOperate(id) }, nil
	}
	return nil, errNoPage
}

// refusalOf is the same for what is someone else's as for what does not exist.
func refusalOf(may Permission) refusal {
	switch may {
	case Auditor:
		return refusal{http.StatusForbidden, "This page is for the groups in auditors or operators."}
	case Operator:
		return refusal{http.StatusForbidden, "This is for the groups in operators."}
	}
	return errNoConnection
}
