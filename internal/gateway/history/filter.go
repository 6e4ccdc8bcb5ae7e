package history

import (
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A Filter selects what satisfies all its parts. An empty part selects all. It ignores case, and takes every reading
// of a name, since a search that finds too much is the lesser fault.
type Filter struct {
	// User is a name, or the part of one before its @.
	User string
	// Only, if it is set, is the exact name of the one user whose records may be shown.
	Only string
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
	return f.mayShow(user) && (f.User == "" || strings.EqualFold(user, f.User) || strings.EqualFold(mailbox, f.User))
}

func (f Filter) mayShow(user string) bool { return f.Only == "" || f.Only == user }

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
		return hint.Problem("%q is not a whole instance id", f.Instance)
	}
	_, notAddress := netip.ParseAddr(name)
	if notAddress == nil || strings.Contains(name, "=") || strings.HasPrefix(name, "asg:") ||
		strings.HasSuffix(name, "compute.internal") || strings.HasSuffix(name, ".ec2.internal") {
		const format = "history knows instances by id and by name, so for %q it has only the connections that asked " +
			"for just that; give an id"
		return hint.Problem(format, f.Instance)
	}
	return nil
}

// CheckLabels is for an answer of nothing. It fails if the filter is one of some names, followed by something other
// than a region and an account.
func (f Filter) CheckLabels(names []string) error {
	wanted, _ := target.CutAny(target.TrimDomain(strings.ToLower(f.Instance[strings.LastIndexAny(f.Instance, "+@")+1:])))
	name, rest, _ := strings.Cut(wanted, ".")
	if rest == "" || !slices.ContainsFunc(names, func(known string) bool { return strings.EqualFold(known, name) }) {
		return nil
	}
	if region, account, _ := strings.Cut(rest, "."); target.IsKnownRegionForm(region) {
		rest = account
	}
	if _, isAccount := f.Accounts[rest]; isAccount || strings.Trim(rest, "0123456789") == "" {
		return nil
	}
	const format = "in %q, %q is no account of the configuration; write NAME.REGION.ACCOUNT, or an id"
	return hint.Problem(format, f.Instance, rest)
}

// GapsIn returns the gaps that could hide something that the filter selects.
func (f Filter) GapsIn(coverage Coverage) []Gap {
	return slices.DeleteFunc(slices.Clone(coverage.Gaps), func(gap Gap) bool {
		// A missing batch may have had connections that began long before it.
		return !gap.Removed && !f.SelectsTime(gap.From, gap.Until)
	})
}
