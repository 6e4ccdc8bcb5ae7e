package inventory

import (
	"regexp"
	"slices"
	"strings"
)

var notInLabel = regexp.MustCompile(`[^a-z0-9_-]+`)

// Label simplifies text into one part of a host's name, with no dot.
func Label(text string) string {
	const longest = 63
	text = notInLabel.ReplaceAllString(strings.ToLower(text), "-")
	return strings.Trim(text[:min(len(text), longest)], "-")
}

// JoinLabels puts dots between the labels that are not empty.
func JoinLabels(labels ...string) string {
	return strings.Join(slices.DeleteFunc(labels, func(label string) bool { return label == "" }), ".")
}

// NameParts are what a host's name is made from.
type NameParts struct {
	// Label stands for the instance's Name tag. It has no dot, so it cannot pass for another host's id or place.
	Label string
	// Reserved is set if the label alone means something else.
	Reserved bool
	// Place says where the instance is. It may be empty.
	Place string
}

// HostNames names each instance LABEL[.ID].PLACE. It leaves the id out only if the label is the instance's whole name,
// and is known to be unique in its place.
func HostNames[T Row](rows []T, partsOf func(T) NameParts) []string {
	parts, count := make([]NameParts, len(rows)), map[NameParts]int{}
	for n, row := range rows {
		parts[n] = partsOf(row)
		count[parts[n]]++
	}
	names := make([]string, len(rows))
	for n, p := range parts {
		instance := rows[n].instance()
		isWhole := p.Label != "" && p.Label == strings.ToLower(instance.Name)
		if isWhole && !p.Reserved && count[p] == 1 && !instance.PartialListing {
			names[n] = JoinLabels(p.Label, p.Place)
		} else {
			names[n] = JoinLabels(p.Label, instance.ID, p.Place)
		}
	}
	return names
}

// An Entry is a Host block of ssh's configuration.
type Entry struct {
	Alias string
	// Options are lines such as "Port 22".
	Options []string
}

// SSHConfig returns the lines of a file for ssh, whose first names the command that wrote it.
func SSHConfig(command string, entries []Entry) []string {
	lines := []string{"# Written by " + command + ". Run it again when instances change."}
	// "Host *" keeps whatever follows these lines in a file out of the last entry.
	for _, entry := range append(slices.Clip(entries), Entry{Alias: "*"}) {
		lines = append(lines, "", "Host "+entry.Alias)
		for _, option := range entry.Options {
			lines = append(lines, "    "+option)
		}
	}
	return lines
}
