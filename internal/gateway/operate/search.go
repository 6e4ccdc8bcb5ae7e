package operate

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

// A Hit is one row of search. Programs depend on these names.
type Hit struct {
	Time       time.Time `json:"time"`
	User       string    `json:"user"`
	Connection string    `json:"connection"`
	Instance   string    `json:"instance"`
	Name       string    `json:"instance_name,omitempty"`
	// Place is the instance's account and region.
	Place string `json:"instance_place,omitempty"`
	// In is command, file, output or input.
	In        string `json:"in"`
	Recording string `json:"recording,omitempty"`
	// Second is the place in the recording.
	Second   float64 `json:"second"`
	Text     string  `json:"text"`
	Unsigned bool    `json:"unsigned,omitempty"`
}

var hitColumns = []column[Hit]{
	{"TIME", func(h Hit) string { return formatTime(h.Time) }},
	{"USER", func(h Hit) string { return h.User }},
	{"INSTANCE", func(h Hit) string { return describeInstance(history.Instance{ID: h.Instance, Name: h.Name}) }},
	{"IN", func(h Hit) string {
		if h.Unsigned {
			return h.In + " (unsigned)"
		}
		return h.In
	}},
	{"RECORDING", func(h Hit) string { return h.Recording }},
	{"SECOND", func(h Hit) string {
		if h.Recording == "" {
			return ""
		}
		return fmt.Sprint(int(h.Second))
	}},
	{"TEXT", func(h Hit) string { return h.Text }},
}

func (s shell) search() *cobra.Command {
	var filter history.Filter
	command := s.command("search TEXT", "Find text in commands, file names and recordings",
		func(ctx context.Context, site *Site, args []string, asJSON bool) error {
			progress, clearProgress := s.progress()
			site.Say = func(text string, isWarning bool) {
				clearProgress()
				s.say(text, isWarning)
			}
			hits, err := site.Search(ctx, strings.Join(args, " "), filter, progress)
			clearProgress()
			return printAnswer(s.Out, hits, err, asJSON, hitColumns)
		})
	command.Example = s.example("search --since 7d drop table", "search --user ann /etc/shadow")
	command.Args = usage.Arguments(1, usage.Unlimited)
	addFilterFlags(command.Flags(), &filter)
	return command
}

// Search finds text in commands, file names and recordings. It tells progress of each amount that it has read.
func (site *Site) Search(ctx context.Context, text string, filter history.Filter, progress func(int64)) ([]Hit, error) {
	length := utf8.RuneCountInString(text)
	if length == 0 || length > recording.MaxSearchText || strings.ContainsFunc(text, unicode.IsControl) {
		return nil, hint.Problem("the text must be one line of 1 to %d characters", recording.MaxSearchText)
	}
	if err := complete(&filter, site); err != nil {
		return nil, err
	}
	if err := site.Note(ctx, history.Order{Kind: audit.Search, Text: text}); err != nil {
		return nil, err
	}
	hits, seen, err := runSearch(ctx, site, text, filter, progress)
	if err != nil && len(hits) == 0 {
		return nil, err
	}
	seen.Gaps = filter.GapsIn(seen.Coverage)
	return append([]Hit{}, hits...), errors.Join(err, site.judge(filter, seen, len(hits), err, "the search"))
}

const (
	// maxHits bounds the memory of a search.
	maxHits = 10_000
	// parallelSearches is how many recordings are read at once.
	parallelSearches = 8
)

// A searcher is one search.
type searcher struct {
	text     string
	filter   history.Filter
	reader   *recording.Reader
	progress func(int64)
	stop     context.CancelFunc
	reads    errgroup.Group

	// known has a hash of each recording that the history has named, and whether it has been searched.
	seed  maphash.Seed
	known map[uint64]bool

	mu       sync.Mutex // guards the rest
	hits     []Hit
	failures []error
	warnings []string
	faulty   map[string]bool // the recordings that do not match their seals
}

func runSearch(
	ctx context.Context, site *Site, text string, filter history.Filter, progress func(int64),
) ([]Hit, history.Result, error) {
	going, stop := context.WithCancel(ctx)
	defer stop()
	s := &searcher{
		text: text, filter: filter, reader: recording.NewArchive(site.Records, nil).NewReader(going), progress: progress,
		stop: stop, seed: maphash.MakeSeed(), known: map[uint64]bool{}, faulty: map[string]bool{},
	}
	s.reads.SetLimit(parallelSearches)
	names := map[string]bool{}
	coverage, err := history.Scan(going, site.Records, filter.Since, func(batch history.Batch, size int) {
		progress(int64(size))
		for _, action := range batch.Actions {
			s.searchAction(action)
		}
		for _, summary := range batch.Connections {
			s.searchConnection(going, summary)
			for _, instance := range summary.Instances {
				names[instance.Name] = names[instance.Name] || filter.SelectsUser(summary.User)
			}
		}
	})
	if coverage.Inherited && (coverage.From.IsZero() || filter.Since.Before(coverage.From)) {
		if s.searchUnlisted(going); errors.Is(err, history.ErrNeverUsed) && len(s.known) > 0 {
			err = nil
		}
	}
	_ = s.reads.Wait()
	for _, warning := range s.warnings {
		site.warn("%s", warning)
	}
	maps.DeleteFunc(names, func(_ string, isTheirs bool) bool { return !isTheirs })
	seen := history.Result{Coverage: coverage, Names: slices.Collect(maps.Keys(names))}
	for i, found := range s.hits {
		s.hits[i].Unsigned = found.Unsigned || s.faulty[found.Recording] && (found.In == "output" || found.In == "input")
	}
	slices.SortStableFunc(s.hits, func(a, b Hit) int { return a.Time.Compare(b.Time) })
	if going.Err() != nil && ctx.Err() == nil {
		return s.hits, seen, hint.Problem("the search stopped at %d hits; narrow it by user, instance or time", maxHits)
	}
	return s.hits, seen, errors.Join(append(s.failures, err)...)
}

func (s *searcher) add(found Hit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.hits) == maxHits {
		s.stop()
		return
	}
	s.hits = append(s.hits, found)
}

func (s *searcher) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && len(s.failures) < maxHits {
		s.failures = append(s.failures, err)
	}
}

func (s *searcher) searchAction(action history.Action) {
	f := s.filter
	if !f.SelectsUser(action.User) || !f.SelectsInstance(action.Instance) || !f.SelectsTime(action.Time, action.Time) {
		return
	}
	in, text := "command", action.Command
	if action.Operation != "" {
		in, text = "file", strings.TrimSpace(action.Operation+" "+action.Path+" "+action.NewPath)
	}
	if shown, found := excerpt(text, s.text); found {
		s.add(Hit{
			Time: action.Time, User: action.User, Connection: action.Connection, Instance: action.Instance.ID,
			Name: action.Instance.Name, Place: action.Instance.Place(), In: in, Recording: action.Recording, Text: shown,
		})
	}
}

// excerpt returns the first match in any case, with what is around it.
func excerpt(text, wanted string) (string, bool) {
	const around = 100
	// Each character maps to one, so the two texts count alike.
	folded := strings.Map(unicode.ToLower, text)
	before, _, found := strings.Cut(folded, strings.Map(unicode.ToLower, wanted))
	if !found {
		return "", false
	}
	characters, at := []rune(text), utf8.RuneCountInString(before)
	return string(characters[max(0, at-around):min(len(characters), at+utf8.RuneCountInString(wanted)+around)]), true
}

func (s *searcher) searchConnection(ctx context.Context, summary history.Summary) {
	about := Hit{User: summary.User, Connection: summary.Connection, Unsigned: summary.Unsigned}
	// A connection logs in to one instance, which the part of it that has a recording may not list.
	if at := slices.IndexFunc(summary.Instances, func(i history.Instance) bool { return i.Mode == "login" }); at >= 0 {
		about.Instance, about.Name = summary.Instances[at].ID, summary.Instances[at].Name
		about.Place = summary.Instances[at].Place()
	}
	for _, id := range summary.Recordings {
		key := maphash.String(s.seed, id)
		if s.known[key] {
			continue
		}
		if s.known[key] = s.filter.Selects(summary); s.known[key] {
			s.searchRecording(ctx, id, about, summary, nil)
		}
	}
}

// searchUnlisted searches the recordings from before there was a history. Their headers say whose they are.
func (s *searcher) searchUnlisted(ctx context.Context) {
	ids, err := s.reader.Unsealed(ctx)
	s.fail(err)
	for _, id := range ids {
		if _, listed := s.known[maphash.String(s.seed, id)]; listed {
			continue
		}
		s.known[maphash.String(s.seed, id)] = true
		connection, _, _ := strings.Cut(id, "-")
		about := Hit{Connection: connection, Unsigned: true}
		s.searchRecording(ctx, id, about, history.Summary{}, func(title string, about *Hit) bool {
			about.User = title[:max(0, strings.LastIndex(title, " as "))]
			about.Instance = title[strings.LastIndex(title, " ")+1:]
			// The header has no name, so only an id can rule an instance out.
			isOther := target.IsID(s.filter.Instance) && s.filter.Instance != about.Instance
			return s.filter.SelectsUser(about.User) && !isOther
		})
	}
}

var errNotSelected = errors.New("the recording is not selected")

func (s *searcher) searchRecording(
	ctx context.Context, id string, about Hit, of history.Summary, selects func(title string, about *Hit) bool,
) {
	about.Recording = id
	var began time.Time
	var lines *recording.Lines
	report := func(in string, second float64, text string) {
		found := about
		found.In, found.Second, found.Text = in, second, text
		found.Unsigned = found.Unsigned || lines.PastSeal()
		found.Time = began.Add(time.Duration(second * float64(time.Second)))
		// The header's time is cut to the second.
		if s.filter.SelectsTime(found.Time, found.Time.Add(time.Second)) {
			s.add(found)
		}
	}
	onHeader := func(header recording.Header) error {
		began = time.Unix(header.Timestamp, 0).UTC()
		if selects != nil && !selects(header.Title, &about) {
			return errNotSelected
		}
		// The history of that time has no commands.
		if shown, found := excerpt(header.Command, s.text); found && about.Unsigned {
			report("command", 0, shown)
		}
		return nil
	}
	onHit := func(found recording.Hit) {
		if found.IsInput {
			report("input", found.Second, found.Line)
		} else {
			report("output", found.Second, found.Line)
		}
	}
	s.reads.Go(func() error {
		var end func()
		lines, end = recording.Searching(s.text, onHeader, onHit)
		reading, err := s.reader.Read(ctx, id, lines)
		end()
		s.progress(reading.Bytes)
		if err == nil && of.EndedInOrder() {
			err = reading.CheckEnd(of.Ended)
		}
		if err == nil && reading.Seal != nil && !reading.Seal.Ended {
			s.mu.Lock()
			s.warnings = append(s.warnings, fmt.Sprintf("recording %s: %s", id, strings.Join(reading.Warnings, "; ")))
			s.mu.Unlock()
		}
		if signed.IsFault(err) {
			s.mu.Lock()
			s.faulty[id] = true
			s.mu.Unlock()
		}
		isOld := about.Unsigned && errors.Is(err, recording.ErrNoRecording)
		if ctx.Err() == nil && !isOld && !errors.Is(err, errNotSelected) && !errors.As(err, new(recording.ExpiredError)) {
			s.fail(err)
		}
		return nil
	})
}
