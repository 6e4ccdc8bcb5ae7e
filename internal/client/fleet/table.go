package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// A column is a heading, and what goes under it.
type column struct {
	heading string
	cell    func(Instance) string
}

var (
	idColumn       = column{"ID", func(i Instance) string { return i.ID }}
	nameColumn     = column{"NAME", func(i Instance) string { return i.Name }}
	stateColumn    = column{"STATE", func(i Instance) string { return i.State }}
	platformColumn = column{"PLATFORM", func(i Instance) string { return i.Platform }}
	addressColumn  = column{"ADDRESS", func(i Instance) string { return i.PrivateIP }}
	agentColumn    = column{"AGENT", func(i Instance) string { return i.Agent }}
	accountColumn  = column{"ACCOUNT", Instance.accountName}
	zoneColumn     = column{"ZONE", func(i Instance) string { return cmp.Or(i.Zone, i.Region) }}
	typeColumn     = column{"TYPE", func(i Instance) string { return i.Type }}
	ageColumn      = column{"AGE", func(i Instance) string { return age(i.Launched, time.Now()) }}
	systemColumn   = column{"SYSTEM", func(i Instance) string { return shortSystem.Replace(i.System) }}
)

var shortSystem = strings.NewReplacer("Red Hat Enterprise Linux", "RHEL", " GNU/Linux", "", "Microsoft ", "")

// accountName is what the user calls the instance's account.
func (i Instance) accountName() string {
	return cmp.Or(i.Place.Suffix, i.Profile, i.Account)
}

// Table returns a heading and a line for each instance, with a column for each of the tags.
func Table(instances []Instance, withAccount bool, tags []string) []string {
	// Scripts may count on the first six.
	columns := []column{idColumn, nameColumn, stateColumn, platformColumn, addressColumn, agentColumn}
	if withAccount {
		columns = append(columns, accountColumn)
	}
	columns = append(columns, zoneColumn, typeColumn, ageColumn, systemColumn)
	for _, key := range tags {
		columns = append(columns, column{key, func(i Instance) string { return tagValue(i.Tags, key) }})
	}
	return align(instances, columns)
}

// tagValue takes a key in any case, as targets do, but prefers the case that was given.
func tagValue(tags map[string]string, key string) string {
	if value, exact := tags[key]; exact {
		return value
	}
	for _, other := range slices.Sorted(maps.Keys(tags)) {
		if strings.EqualFold(other, key) {
			return tags[other]
		}
	}
	return ""
}

func align(instances []Instance, columns []column) []string {
	rows := make([][]string, 1+len(instances))
	for _, c := range columns {
		rows[0] = append(rows[0], c.heading)
		for n, instance := range instances {
			rows[n+1] = append(rows[n+1], c.cell(instance))
		}
	}
	return strings.Split(strings.TrimSpace(safetext.Table(rows)), "\n")
}

// age is short and rounded down, such as 5m, 30h or 412d.
func age(launched, now time.Time) string {
	const day = 24 * time.Hour
	passed := max(0, now.Sub(launched))
	switch {
	case launched.IsZero():
		return ""
	case passed < time.Hour:
		return fmt.Sprintf("%dm", passed/time.Minute)
	case passed < 2*day:
		return fmt.Sprintf("%dh", passed/time.Hour)
	}
	return fmt.Sprintf("%dd", passed/day)
}
