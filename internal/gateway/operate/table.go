package operate

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

type column[T any] struct {
	title string
	value func(T) string
}

// printRows prints a table, or else the rows themselves as JSON.
func printRows[T any](out io.Writer, items []T, asJSON bool, columns []column[T]) error {
	if asJSON {
		return PrintJSON(out, append([]T{}, items...))
	}
	rows := make([][]string, 1+len(items))
	for _, c := range columns {
		rows[0] = append(rows[0], c.title)
		for n, item := range items {
			rows[n+1] = append(rows[n+1], c.value(item))
		}
	}
	_, err := io.WriteString(out, safetext.Table(rows))
	return err
}

// printAnswer is printRows for what a method of Site has returned.
func printAnswer[T any](out io.Writer, rows []T, err error, asJSON bool, columns []column[T]) error {
	if rows == nil && err != nil {
		return err
	}
	return errors.Join(err, printRows(out, rows, asJSON, columns))
}

// PrintJSON prints a command's result for scripts.
func PrintJSON[T any](out io.Writer, value T) error {
	text, err := safetext.JSON(value)
	if err == nil {
		_, err = io.WriteString(out, text)
	}
	return err
}

var (
	sharedColumns = []column[history.Summary]{
		{"CONNECTION", func(s history.Summary) string { return s.Connection }},
		{"USER", func(s history.Summary) string { return s.User }},
		{"STARTED", func(s history.Summary) string { return formatTime(s.Started) }},
		{"FOR", lasted},
		{"INSTANCES", reached},
		{"SOURCE", func(s history.Summary) string { return s.Source }},
	}
	openColumns = slices.Concat(sharedColumns, []column[history.Summary]{
		{"REPLICA", func(s history.Summary) string { return s.Replica }},
	})
	historyColumns = slices.Concat(sharedColumns, []column[history.Summary]{
		{"RECORDINGS", func(s history.Summary) string { return abridge(s.Recordings) }},
		{"END", end},
	})
)

func formatTime(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.UTC().Format(time.RFC3339)
}

func lasted(s history.Summary) string {
	return cmp.Or(s.Ended, time.Now()).Sub(s.Started).Round(time.Second).String()
}

func end(s history.Summary) string {
	if s.Unsigned {
		return cmp.Or(s.Reason, "still open") + " (unsigned)"
	}
	return cmp.Or(s.Reason, "still open")
}

func reached(s history.Summary) string { return strings.Join(Reached(s), ", ") }

// Reached describes all that a connection reached.
func Reached(s history.Summary) (all []string) {
	seen := map[string]bool{}
	for _, instance := range s.Instances {
		text := describeInstance(instance)
		if instance.OSUser != "" {
			text = instance.OSUser + "@" + text
		}
		text += fmt.Sprintf(" in %s by %s", cmp.Or(instance.Account, instance.AWSAccount, instance.Region), instance.Mode)
		switch {
		case instance.Socket != "":
			text += " to " + instance.Socket
		case instance.Host != "":
			text += " to " + net.JoinHostPort(instance.Host, strconv.Itoa(instance.Port))
		case instance.Port != 0:
			text += fmt.Sprint(" to port ", instance.Port)
		}
		if instance.Request != "" {
			text += " under request " + instance.Request
		}
		if !seen[text] {
			seen[text] = true
			all = append(all, text)
		}
	}
	if s.Truncated {
		all = append(all, "perhaps more")
	}
	return all
}

func describeInstance(instance history.Instance) string {
	if instance.Name == "" {
		return instance.ID
	}
	return fmt.Sprintf("%s (%s)", instance.Name, instance.ID)
}

// abridge keeps a row short. The JSON has every item.
func abridge(items []string) string {
	const shown = 2
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}

func countOf(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// progressInterval is how often the line of progress is drawn.
const progressInterval = 200 * time.Millisecond

// progress returns a function that counts bytes and shows the sum on a terminal, and one that removes that line.
func (s shell) progress() (add func(bytes int64), erase func()) {
	var mu sync.Mutex // guards these two
	var total int64
	began := time.Now()
	drawn := began
	add = func(bytes int64) {
		mu.Lock()
		defer mu.Unlock()
		if total += bytes; s.ErrIsTerminal && time.Since(drawn) >= progressInterval {
			drawn = time.Now()
			megabytes := float64(total) / 1e6
			_, _ = fmt.Fprintf(s.Err, "\r%.1f MB read, %.1f MB/s\x1b[K", megabytes, megabytes/time.Since(began).Seconds())
		}
	}
	return add, func() {
		if drawn != began {
			_, _ = io.WriteString(s.Err, "\r\x1b[K")
		}
	}
}
