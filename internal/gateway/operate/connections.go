package operate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
)

func (s shell) connections() *cobra.Command {
	command := s.command("connections", "Show who is connected, on every replica",
		func(ctx context.Context, site *Site, _ []string, asJSON bool) error {
			open, err := site.Connections(ctx, history.Filter{})
			return printAnswer(s.Out, open, err, asJSON, openColumns)
		})
	command.Example = s.example("connections")
	return command
}

// Connections returns those that are open, on every replica.
func (site *Site) Connections(ctx context.Context, filter history.Filter) ([]history.Summary, error) {
	if err := complete(&filter, site); err != nil {
		return nil, err
	}
	replicas, err := history.Replicas(ctx, site.Records)
	if len(replicas) == 0 {
		return nil, cmp.Or(err, errNoReplica)
	}
	site.warnOfStale(replicas)
	open := []history.Summary{}
	for _, replica := range replicas {
		if !replica.IsSilent() {
			open = append(open, replica.Open()...)
			if replica.IsLate() {
				site.warn("replica %s has not reported since %s, so this may be out of date", replica.Name,
					formatTime(replica.Updated))
			}
		} else {
			site.warn("replica %s has not reported since %s, when it had %s; whoever is on it is left out",
				replica.Name, formatTime(replica.Updated), countOf(len(replica.Open()), "connection"))
		}
	}
	var names []string
	for _, connection := range open {
		for _, instance := range connection.Instances {
			names = append(names, instance.Name)
		}
	}
	open = slices.DeleteFunc(open, func(c history.Summary) bool { return !filter.Selects(c) })
	if doubt := cmp.Or(filter.Check(), filter.CheckLabels(names)); doubt != nil && len(open) == 0 {
		return nil, errors.Join(err, doubt)
	}
	slices.SortFunc(open, history.ByStart)
	return open, errors.Join(err, filter.Check())
}

// A signIn is one row of sign-ins. Programs depend on these names.
type signIn struct {
	User    string    `json:"user"`
	Key     string    `json:"key"`
	Subject string    `json:"subject"`
	Groups  []string  `json:"groups"`
	Since   time.Time `json:"since"`
	Until   time.Time `json:"until"`
	// Unsigned says that it is from before signing, and is refused until it has been migrated.
	Unsigned bool `json:"unsigned,omitempty"`
}

var signInColumns = []column[signIn]{
	{"USER", func(s signIn) string { return s.User }},
	{"KEY", func(s signIn) string { return s.Key }},
	{"SINCE", func(s signIn) string { return formatTime(s.Since) }},
	{"UNTIL", func(s signIn) string {
		if s.Unsigned {
			return formatTime(s.Until) + " (unsigned, so refused)"
		}
		return formatTime(s.Until)
	}},
	{"GROUPS", func(s signIn) string { return strings.Join(s.Groups, ", ") }},
}

func (s shell) signIns() *cobra.Command {
	var filter history.Filter
	command := s.command("sign-ins", "Show the keys and browsers that are signed in",
		func(ctx context.Context, site *Site, _ []string, asJSON bool) error {
			listed, err := auth.List(ctx, site.Records)
			if len(listed) == 0 && err == nil {
				if _, err = site.Records.Origin(ctx); errors.Is(err, signed.ErrNotBegun) {
					err = history.ErrNeverUsed
				}
			}
			if len(listed) == 0 && err != nil {
				return err
			}
			var rows []signIn
			for _, l := range listed {
				// A replica that has not taken the file may still honour all of it, so the file shortens nothing here.
				if filter.SelectsUser(l.User) && time.Now().Before(l.Until) {
					groups := append([]string{}, l.Groups...)
					rows = append(rows, signIn{l.User, l.Key, l.Subject, groups, l.Since, l.Until, l.Unsigned})
				}
			}
			slices.SortFunc(rows, func(a, b signIn) int {
				return cmp.Or(strings.Compare(a.User, b.User), a.Since.Compare(b.Since))
			})
			return errors.Join(err, printRows(s.Out, rows, asJSON, signInColumns))
		})
	command.Example = s.example("sign-ins --user ann@example.com")
	command.Flags().Var(nonEmpty{&filter.User}, "user", "only this `user`")
	return command
}
