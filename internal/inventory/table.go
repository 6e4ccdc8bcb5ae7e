package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/picker"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// A Column is a heading, and what goes under it.
type Column[T any] struct {
	Heading string
	Cell    func(T) string
}

// A Row is an [Instance], or a type that embeds one.
type Row interface{ instance() Instance }

func (i Instance) instance() Instance { return i }

var cells = map[string]func(Instance) string{
	"ID":       func(i Instance) string { return i.ID },
	"NAME":     func(i Instance) string { return i.Name },
	"STATE":    func(i Instance) string { return i.State },
	"PLATFORM": func(i Instance) string { return i.Platform },
	"ADDRESS":  func(i Instance) string { return i.PrivateIP },
	"AGENT":    func(i Instance) string { return i.Agent },
	"ACCOUNT":  func(i Instance) string { return cmp.Or(i.AccountName, i.Account) },
	"REGION":   func(i Instance) string { return i.Region },
	"ZONE":     func(i Instance) string { return cmp.Or(i.Zone, i.Region) },
	"TYPE":     func(i Instance) string { return i.Type },
	"AGE":      Instance.Age,
	"SYSTEM":   func(i Instance) string { return shortSystem.Replace(i.System) },
}

var shortSystem = strings.NewReplacer("Red Hat Enterprise Linux", "RHEL", " GNU/Linux", "", "Microsoft ", "")

// Columns returns the standard columns that have these headings.
func Columns[T Row](headings ...string) []Column[T] {
	var columns []Column[T]
	for _, heading := range headings {
		columns = append(columns, Column[T]{heading, func(row T) string { return cells[heading](row.instance()) }})
	}
	return columns
}

// TagColumn shows a tag. It matches the key in any case, as targets do, but prefers the case that was given.
func TagColumn[T Row](key string) Column[T] {
	return Column[T]{key, func(row T) string {
		tags := row.instance().Tags
		if value, exact := tags[key]; exact {
			return value
		}
		for _, other := range slices.Sorted(maps.Keys(tags)) {
			if strings.EqualFold(other, key) {
				return tags[other]
			}
		}
		return ""
	}}
}

// Age is the time since the instance's last start, rounded down, such as 5m, 30h or 412d.
func (i Instance) Age() string {
	const day = 24 * time.Hour
	passed := max(0, time.Since(i.Launched))
	switch {
	case i.Launched.IsZero():
		return ""
	case passed < time.Hour:
		return fmt.Sprintf("%dm", passed/time.Minute)
	case passed < 2*day:
		return fmt.Sprintf("%dh", passed/time.Hour)
	}
	return fmt.Sprintf("%dd", passed/day)
}

// Table returns a line of headings, and a line for each row.
func Table[T any](rows []T, columns []Column[T]) string {
	table := make([][]string, 1+len(rows))
	for _, column := range columns {
		table[0] = append(table[0], column.Heading)
		for n, row := range rows {
			table[n+1] = append(table[n+1], column.Cell(row))
		}
	}
	return safetext.Table(table)
}

// Menu returns a choice for each row, which shows its name and then the columns.
func Menu[T Row](rows []T, columns []Column[T]) (heading string, choices []picker.Choice) {
	name := Column[T]{"NAME", func(row T) string { return shorten(row.instance().Name) }}
	lines := strings.Split(Table(rows, append([]Column[T]{name}, columns...)), "\n")
	for n, row := range rows {
		instance := row.instance()
		choices = append(choices, picker.Choice{Row: lines[n+1], Name: instance.Name, Details: instance.details()})
	}
	return lines[0], choices
}

// shorten keeps one long name from pushing every row's other columns out of sight.
func shorten(name string) string {
	const longest = 32
	if runes := []rune(name); len(runes) > longest {
		return string(runes[:longest-1]) + "…"
	}
	return name
}

// details always has the whole name, in the Name tag or by itself.
func (i Instance) details() string {
	var details []string
	for _, key := range slices.Sorted(maps.Keys(i.Tags)) {
		details = append(details, key+"="+i.Tags[key])
	}
	if len(i.Tags) == 0 {
		details = append(details, i.Name)
	}
	return safetext.Printable(strings.Join(append(details, i.Platform, i.PrivateIP), "  "))
}
