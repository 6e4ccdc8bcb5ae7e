package execute

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// outcomeWords are for people, in the summary's order.
var outcomeWords = []struct {
	outcome outcome
	words   string
}{{succeeded, "succeeded"}, {failed, "failed"}, {unknown, "unknown"}, {notRun, "not run"}}

// maxHints keeps the summary to a few lines.
const maxHints = 10

// summary is the results so far.
type summary struct {
	total    int
	labels   map[outcome][]string
	hints    []string
	coverage coverage
}

// add returns what there is to say about a result at once.
func (s *summary) add(res result) (lines []string) {
	if s.labels == nil {
		s.labels = map[outcome][]string{}
	}
	s.total++
	s.labels[res.outcome] = append(s.labels[res.outcome], res.label)

	var facts []string
	switch {
	case res.outcome == succeeded:
		return nil
	case res.outcome == notRun:
		facts = append(facts, "not run")
	case res.signal != "":
		facts = append(facts, "killed by signal "+res.signal)
	case res.exitCode != nil:
		facts = append(facts, fmt.Sprintf("exit status %d", *res.exitCode))
	default:
		facts = append(facts, "exit status unknown")
	}
	if res.err != nil {
		explained := report.Explain(res.err)
		facts = append(facts, explained.Problem)
		if !slices.Contains(s.hints, explained.Hint) && len(s.hints) < maxHints {
			s.hints = append(s.hints, explained.Hint)
		}
	}
	return []string{res.label + ": " + strings.Join(facts, ": ")}
}

func (s *summary) allSucceeded() bool { return len(s.labels[succeeded]) == s.total }

// lines gives each hint once, then what was covered, and then the counts.
func (s *summary) lines() []string {
	var counts []string
	for _, kind := range outcomeWords {
		labels := s.labels[kind.outcome]
		switch {
		case kind.outcome == succeeded:
			counts = append(counts, fmt.Sprintf("%d of %d %s", len(labels), s.total, kind.words))
		case len(labels) > 0:
			counts = append(counts, fmt.Sprintf("%d %s: %s", len(labels), kind.words, someOf(labels)))
		}
	}
	var covered []string
	if len(s.coverage.searched) > 0 {
		covered = append(covered, "searched "+strings.Join(s.coverage.searched, " and "))
	}
	if stopped := s.coverage.stopped; len(stopped) > 0 {
		covered = append(covered, fmt.Sprintf("left out %d stopped: %s", len(stopped), someOf(stopped)))
	}
	lines := slices.Clone(s.hints)
	if len(covered) > 0 {
		lines = append(lines, strings.Join(covered, "; "))
	}
	return append(lines, strings.Join(counts, "; "))
}

// someOf need not name all, since each failure has had a line of its own.
func someOf(labels []string) string { return hint.SomeOf(slices.Sorted(slices.Values(labels)), ", ") }
