package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

type column struct {
	title string
	value func(history.Summary) string
}

var (
	sharedColumns = []column{
		{"CONNECTION", func(s history.Summary) string { return s.Connection }},
		{"USER", func(s history.Summary) string { return s.User }},
		{"STARTED", func(s history.Summary) string { return s.Started.Format(time.RFC3339) }},
		{"FOR", lasted},
		{"INSTANCES", instances},
		{"SOURCE", func(s history.Summary) string { return s.Source }},
	}
	openColumns = slices.Concat(sharedColumns, []column{
		{"REPLICA", func(s history.Summary) string { return s.Replica }},
	})
	historyColumns = slices.Concat(sharedColumns, []column{
		{"RECORDINGS", func(s history.Summary) string { return abridge(s.Recordings) }},
		{"END", func(s history.Summary) string { return cmp.Or(s.Reason, "still open") }},
	})
)

func lasted(s history.Summary) string {
	return cmp.Or(s.Ended, time.Now()).Sub(s.Started).Round(time.Second).String()
}

func instances(s history.Summary) string {
	var names []string
	for _, instance := range s.Instances {
		name := instance.ID
		if instance.Name != "" {
			name = fmt.Sprintf("%s (%s)", instance.Name, instance.ID)
		}
		if instance.OSUser != "" {
			name = instance.OSUser + "@" + name
		}
		names = append(names, name)
	}
	return abridge(names)
}

// abridge keeps a row to one line. The JSON has every item.
func abridge(items []string) string {
	const shown = 2
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}

func printSummaries(out io.Writer, summaries []history.Summary, asJSON bool, columns []column) error {
	if asJSON {
		return printJSON(out, append([]history.Summary{}, summaries...))
	}
	rows := make([][]string, 1+len(summaries))
	for _, c := range columns {
		rows[0] = append(rows[0], c.title)
		for n, summary := range summaries {
			rows[n+1] = append(rows[n+1], c.value(summary))
		}
	}
	_, err := io.WriteString(out, safetext.Table(rows))
	return err
}

func printJSON[T any](out io.Writer, value T) error {
	text, err := safetext.JSON(value)
	if err == nil {
		_, err = io.WriteString(out, text)
	}
	return err
}
