package operate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// maxRemoteRows bounds what one command over ssh takes of the gateway's memory.
const maxRemoteRows = 20_000

func (s shell) history() *cobra.Command {
	var filter history.Filter
	command := s.command("history", "Show who has been connected, and to what",
		func(ctx context.Context, site *Site, _ []string, asJSON bool) error {
			found, err := site.History(ctx, filter)
			return printAnswer(s.Out, found, err, asJSON, historyColumns)
		})
	command.Example = s.example("history --user ann --since 24h", "history --instance web-01.prod --until 2030-01-31")
	addFilterFlags(command.Flags(), &filter)
	return command
}

// History returns connections, from the oldest.
func (site *Site) History(ctx context.Context, filter history.Filter) ([]history.Summary, error) {
	if err := complete(&filter, site); err != nil {
		return nil, err
	}
	most := math.MaxInt
	if site.Remote {
		most = maxRemoteRows
	}
	found, err := history.Search(ctx, site.Records, filter, most)
	return site.answer(filter, found, len(found.Connections), err)
}

// Browse is History for one page, as in [history.Browse].
func (site *Site) Browse(
	ctx context.Context, filter history.Filter, before *history.Summary, rows int,
) (history.Page, error) {
	if err := complete(&filter, site); err != nil {
		return history.Page{}, err
	}
	page, err := history.Browse(ctx, site.Records, filter, before, rows)
	page.Connections, err = site.answer(filter, page.Result, len(page.Starts), err)
	return page, err
}

func (site *Site) answer(filter history.Filter, found history.Result, count int, err error) ([]history.Summary, error) {
	if err != nil && count == 0 {
		return nil, err
	}
	if count == 0 {
		site.suggest(filter, found)
	}
	return found.Connections, errors.Join(err, site.judge(filter, found, count, err, "history"))
}

func (site *Site) suggest(filter history.Filter, found history.Result) {
	name, _, _ := strings.Cut(filter.Instance, ".")
	for typed, known := range map[string][]string{filter.User: found.Users, name: found.Names} {
		if near := hint.Nearest(typed, known); typed != "" && len(near) > 0 && (near[0] != typed || name != filter.Instance) {
			site.say("nothing matches. %s", strings.TrimSpace(hint.DidYouMean(near)))
		}
	}
}

// judge says for which time an answer is complete, unless it has a fault. It fails if the answer may lack something
// that was asked for, or if it is "nothing" for a time of which nothing is known.
func (site *Site) judge(filter history.Filter, seen history.Result, found int, fault error, subject string) error {
	coverage, failures := seen.Coverage, []error{filter.Check()}
	if found == 0 {
		failures = append(failures, filter.CheckLabels(seen.Names))
	}
	for _, gap := range coverage.Gaps {
		failures = append(failures, gap)
	}
	switch {
	case fault != nil, filter.CheckLabels(seen.Names) != nil && found == 0:
	case coverage.From.IsZero():
		site.say("all of this is from a gateway that did not sign, and cannot be known to be complete")
	default:
		but := ""
		if len(coverage.Gaps) > 0 {
			but = ", but for " + countOf(len(coverage.Gaps), "gap")
		}
		site.say("%s is complete from %s to %s%s", subject, formatTime(coverage.From), formatTime(coverage.Until), but)
	}
	reachesBack := coverage.From.IsZero() || filter.Since.Before(coverage.From)
	isAllBefore := !filter.Until.IsZero() && filter.Until.Before(coverage.From)
	if found == 0 && (coverage.Inherited && reachesBack || isAllBefore) {
		failures = append(failures, &hint.Error{
			Problem: "nothing was found, but the question reaches back before " + subject + " is complete",
			Hint:    "Read the audit log for the time before that, or ask about a later time.",
		})
	}
	if found == 0 && filter.Since.After(coverage.Until) {
		failures = append(failures, &hint.Error{
			Problem: "nothing was found, but a replica has not reported since before that time began",
			Hint:    "Ask again in half a minute.",
		})
	}
	return errors.Join(failures...)
}

func addFilterFlags(flags *pflag.FlagSet, filter *history.Filter) {
	flags.Var(nonEmpty{&filter.User}, "user", "only this `user`")
	flags.Var(nonEmpty{&filter.Instance}, "instance", "only this instance, by its id or the `name` that it had then")
	addTimeFlags(flags, filter)
}

func addTimeFlags(flags *pflag.FlagSet, filter *history.Filter) {
	flags.Var(moment{&filter.Since, false}, "since",
		"only from this `time` on: 24h, 7d, 2030-01-31 (UTC) or an RFC 3339 time")
	flags.Var(moment{&filter.Until, true}, "until", "only before this `time`; a date includes its day")
}

// complete adds the configuration's accounts to a filter, and refuses one that selects no time.
func complete(filter *history.Filter, site *Site) error {
	filter.Accounts = map[string]string{}
	for name, account := range site.Config.Accounts {
		filter.Accounts[name] = policy.Scope{Role: account.Role}.AWSAccount()
	}
	isEmpty := !filter.Until.IsZero() && !filter.Since.Before(filter.Until)
	if isEmpty || filter.Since.After(time.Now().Add(history.ClockSkew)) {
		return hint.Problem("the time must start in the past, and before its end")
	}
	return nil
}

// A nonEmpty is a flag that an unset variable cannot turn into "all".
type nonEmpty struct{ text *string }

func (f nonEmpty) Set(text string) error {
	if *f.text = text; text == "" {
		return errors.New("it is empty")
	}
	return nil
}

func (f nonEmpty) String() string { return "" }
func (f nonEmpty) Type() string   { return "text" }

// A moment is a flag for a time.
type moment struct {
	at       *time.Time
	endOfDay bool // for a date
}

func (f moment) String() string { return "" }
func (f moment) Type() string   { return "time" }

func (f moment) Set(text string) error {
	const day = 24 * time.Hour
	count, inDays := strings.CutSuffix(text, "d")
	if days, err := strconv.ParseUint(count, 10, 16); err == nil && inDays {
		*f.at = time.Now().Add(-time.Duration(days) * day)
	} else if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		*f.at = time.Now().Add(-ago)
	} else if date, err := time.Parse(time.DateOnly, text); err == nil && f.endOfDay {
		*f.at = date.Add(day)
	} else if err == nil {
		*f.at = date
	} else if *f.at, err = time.Parse(time.RFC3339, text); err != nil {
		return fmt.Errorf("%q is not a time; write 24h, 7d, 2030-01-31 or 2030-01-31T09:00:00Z", text)
	}
	return nil
}
