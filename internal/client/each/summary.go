package each

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// outcomeWords are for people, in the summary's order.
var outcomeWords = []struct {
	outcome Outcome
	words   string
}{{Succeeded, "succeeded"}, {Failed, "failed"}, {Unknown, "unknown"}, {NotRun, "not run"}}

// maxHints keeps the summary to a few lines.
const maxHints = 10

// summary is the results so far.
type summary struct {
	total    int
	labels   map[Outcome][]string
	hints    []string
	halted   bool
	coverage coverage
}

// add returns what there is to say about a result at once.
func (s *summary) add(res Result) (lines []string) {
	if s.labels == nil {
		s.labels = map[Outcome][]string{}
	}
	s.total++
	s.halted = s.halted || errors.Is(res.Err, errHalted)
	s.labels[res.Outcome] = append(s.labels[res.Outcome], res.Label)

	var facts []string
	switch {
	case res.Outcome == Succeeded, errors.Is(res.Err, errHalted):
		return nil
	case res.Outcome == NotRun:
		facts = append(facts, "not run")
	case res.Signal != "":
		facts = append(facts, "killed by signal "+res.Signal)
	case res.ExitCode != nil:
		facts = append(facts, fmt.Sprintf("exit status %d", *res.ExitCode))
	case res.Outcome == Unknown:
		facts = append(facts, "exit status unknown")
	}
	if res.Err != nil {
		explained := report.Explain(res.Err)
		facts = append(facts, explained.Problem)
		if !slices.Contains(s.hints, explained.Hint) && len(s.hints) < maxHints {
			s.hints = append(s.hints, explained.Hint)
		}
	}
	return []string{res.Label + ": " + strings.Join(facts, ": ")}
}

func (s *summary) allSucceeded() bool { return len(s.labels[Succeeded]) == s.total }

// lines gives each hint once, then what was covered, and then the counts.
func (s *summary) lines() []string {
	var counts []string
	for _, kind := range outcomeWords {
		labels := s.labels[kind.outcome]
		switch {
		case kind.outcome == Succeeded:
			counts = append(counts, fmt.Sprintf("%d of %d %s", len(labels), s.total, kind.words))
		case len(labels) > 0:
			counts = append(counts, fmt.Sprintf("%d %s: %s", len(labels), kind.words, someOf(labels)))
		}
	}
	lines := slices.Concat(s.hints, s.coverage.lines())
	if s.halted {
		lines = append(lines, "--fail-fast started no more after the first failure")
	}
	return append(lines, strings.Join(counts, "; "))
}

// coverage is where the machines were looked for, and those that were left out.
type coverage struct {
	searched, stopped, offline []string
}

func (c coverage) lines() []string {
	var facts []string
	if len(c.searched) > 0 {
		facts = append(facts, "searched "+strings.Join(c.searched, " and "))
	}
	if len(c.stopped) > 0 {
		facts = append(facts, fmt.Sprintf("left out %d stopped: %s", len(c.stopped), someOf(c.stopped)))
	}
	if len(c.offline) > 0 {
		facts = append(facts, fmt.Sprintf("left out %d offline: %s", len(c.offline), someOf(c.offline)))
	}
	if len(facts) == 0 {
		return nil
	}
	return []string{strings.Join(facts, "; ")}
}

// someOf need not name all, since each failure has had a line of its own.
func someOf(labels []string) string { return hint.SomeOf(slices.Sorted(slices.Values(labels)), ", ") }
