package history

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A Filter selects what satisfies all its parts. An empty part selects all. It ignores case, and takes every reading
// of a name, since a search that finds too much is the lesser fault.
type Filter struct {
	// User is a name, or the part of one before its @.
	User string
	// Instance is what a user would write, [USER+][any.]NAME[.REGION][.ACCOUNT][.ssm], with the id or the name
	// that the instance had at the time. It may also be a host behind an instance.
	Instance string
	// Since and Until select what was open at any moment between them.
	Since, Until time.Time

	// Accounts has the number of each of the configuration's accounts, or "" for the gateway's own. It serves
	// the records that lack the account's name.
	Accounts map[string]string
}

// SelectsUser reports whether the filter takes a user.
func (f Filter) SelectsUser(user string) bool {
	mailbox, _, _ := strings.Cut(user, "@")
	return f.User == "" || strings.EqualFold(user, f.User) || strings.EqualFold(mailbox, f.User)
}

// SelectsTime reports whether the filter takes any moment of a span. Its end is zero if it has none yet.
func (f Filter) SelectsTime(from, until time.Time) bool {
	return (until.IsZero() || !until.Before(f.Since)) && (f.Until.IsZero() || from.Before(f.Until))
}

// SelectsInstance reports whether the filter takes an instance.
func (f Filter) SelectsInstance(instance Instance) bool {
	if f.Instance == "" {
		return true
	}
	wanted := strings.ToLower(f.Instance)
	// Tables have an @ where a route has its +.
	osUser, rest, isRoute := strings.Cut(wanted, "+")
	if at := strings.LastIndex(wanted, "@"); !isRoute && at >= 0 {
		osUser, rest, isRoute = wanted[:at], wanted[at+1:], true
	}
	isAsUser := isRoute && (osUser == "" || strings.EqualFold(osUser, instance.OSUser))
	return isAsUser && f.names(rest, instance) || f.names(wanted, instance)
}

func (f Filter) names(name string, instance Instance) bool {
	names := []string{instance.ID, instance.Name, instance.Target, instance.Host}
	is := func(name string) bool {
		rest, _ := target.CutAny(name)
		return slices.ContainsFunc(names, func(own string) bool {
			own = strings.ToLower(own)
			fits, _ := path.Match(rest, own)
			return own != "" && (own == name || own == rest || fits)
		})
	}
	if is(name) {
		return true
	}
	name = target.TrimDomain(name)
	for _, fits := range []func(string) bool{
		func(label string) bool { return f.isAccount(label, instance) },
		func(label string) bool { return label == instance.Region },
	} {
		if is(name) {
			return true
		}
		if rest, label := target.LastLabel(name); label != "" && fits(label) {
			name = rest
		}
	}
	return is(name)
}

func (f Filter) isAccount(label string, instance Instance) bool {
	if label == instance.Account || label == instance.AWSAccount {
		return true
	}
	number, known := f.Accounts[label]
	if !known || number != "" {
		return known && number == instance.AWSAccount
	}
	// The gateway's own account is any that is not another's.
	for _, other := range f.Accounts {
		if other != "" && other == instance.AWSAccount {
			return false
		}
	}
	return true
}

// Selects reports whether the filter takes a connection.
func (f Filter) Selects(summary Summary) bool {
	return f.SelectsUser(summary.User) && f.SelectsTime(summary.Started, summary.Ended) &&
		(f.Instance == "" || summary.Truncated || slices.ContainsFunc(summary.Instances, f.SelectsInstance))
}

var likeID = regexp.MustCompile(`^m?i-[0-9a-f]{4,}$`)

// Check fails for a mistyped id, and for an instance that only AWS could have named at the time, so that history would
// miss connections that reached it by another name.
func (f Filter) Check() error {
	name := strings.ToLower(f.Instance)
	if likeID.MatchString(name) && !target.IsID(name) {
		return fmt.Errorf("%q is not a whole instance id", f.Instance)
	}
	_, notAddress := netip.ParseAddr(name)
	if notAddress == nil || strings.Contains(name, "=") || strings.HasPrefix(name, "asg:") ||
		strings.HasSuffix(name, "compute.internal") || strings.HasSuffix(name, ".ec2.internal") {
		const format = "history knows instances by id and by name, so for %q it has only the connections that asked " +
			"for just that; give an id"
		return fmt.Errorf(format, f.Instance)
	}
	return nil
}

// A Result is what [Search] found.
type Result struct {
	Coverage
	// Connections are in the order of their starts.
	Connections []Summary
	// Users and Names are all of those in the filter's time, for a hint where a name was mistyped.
	Users, Names []string
}

// Search returns connections, open ones too, and fails if there are more than most. With an error it may still
// return some.
func Search(ctx context.Context, records *signed.Store, filter Filter, most int) (Result, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	found, users, names := newMerger(), map[string]bool{}, map[string]bool{}
	// A connection's earlier parts matter only if a later one is selected, and only long connections have parts.
	parts := newMerger()
	coverage, err := Scan(ctx, records, filter.Since, func(batch Batch, _ int) {
		for _, summary := range batch.Connections {
			users[summary.User] = true
			for _, instance := range summary.Instances {
				names[instance.Name] = true
			}
			switch {
			case filter.Selects(summary), found.summaries[summary.key()] != nil:
				found.add(summary)
			case summary.Ended.IsZero() && filter.SelectsUser(summary.User):
				parts.add(summary)
			}
		}
		if len(found.summaries) > most {
			stop()
		}
	})
	if len(found.summaries) > most {
		return Result{}, fmt.Errorf("there are over %d such connections; narrow the search with --since and --until", most)
	}
	for id, part := range parts.summaries {
		if found.summaries[id] != nil {
			found.add(*part)
		}
	}
	coverage.Gaps = filter.GapsIn(coverage)
	// A part that was still open may belong to a connection that ended too early.
	connections := slices.DeleteFunc(found.all(), func(s Summary) bool { return !filter.SelectsTime(s.Started, s.Ended) })
	return Result{coverage, connections, slices.Sorted(maps.Keys(users)), slices.Sorted(maps.Keys(names))}, err
}

// GapsIn returns the gaps that could hide something that the filter selects.
func (f Filter) GapsIn(coverage Coverage) []Gap {
	return slices.DeleteFunc(slices.Clone(coverage.Gaps), func(gap Gap) bool {
		// A missing batch may have had connections that began long before it.
		return !gap.Removed && !f.SelectsTime(gap.From, gap.Until)
	})
}
