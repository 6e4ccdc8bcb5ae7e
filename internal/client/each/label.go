package each

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// labels counts the machines of a run that bear each name, in lower case, and each id.
type labels struct{ names, ids map[string]int }

func newLabels(targets []target.Target) labels {
	l := labels{names: map[string]int{}, ids: map[string]int{}}
	for _, t := range targets {
		l.names[strings.ToLower(t.Name)]++
		l.ids[t.ID]++
	}
	return l
}

// of returns the machine's name, with its id wherever the name alone could mislead.
func (l labels) of(t target.Target) string {
	name := strings.Map(harmless, t.Name)
	if name == "" || name != t.Name || l.names[strings.ToLower(name)] > 1 || target.IsID(name) || name == "ssm-proxy" {
		return l.withID(name, t)
	}
	return name
}

// withID adds the region to a short id that another region has too.
func (l labels) withID(name string, t target.Target) string {
	id := t.ID
	if l.ids[id] > 1 && t.Region != "" {
		id += "." + t.Region
	}
	if name == "" {
		return id
	}
	return name + "(" + id + ")"
}

const maxNameInFile = 100

var (
	// notInFile has all that some disk refuses, or takes for another character. A name that starts with a dot is hidden,
	// one that starts with a hyphen is an option, and Windows drops a last dot.
	notInFile = regexp.MustCompile(`^[.-]|\.$|[^A-Za-z0-9_.-]`)
	// reservedInFile matches the names of Windows's devices, and what could be another machine's id in another case.
	reservedInFile = regexp.MustCompile(`(?i)^(con|prn|aux|nul|com\d|lpt\d|m?i-[0-9a-f]{8,17})(\.|$)`)
)

// inFile is a label that is one file name, which no other machine of the run has, on any disk.
func (l labels) inFile(t target.Target, needsID bool) string {
	name := notInFile.ReplaceAllString(t.Name, "_")
	if reservedInFile.MatchString(name) {
		name = "_" + name
	}
	name = name[:min(len(name), maxNameInFile)]
	if needsID || name != l.of(t) {
		return l.withID(name, t)
	}
	return name
}

// harmless keeps a label one word that cannot pass for another's. Whoever may tag an
// instance chooses its name.
func harmless(r rune) rune {
	if !unicode.IsPrint(r) || strings.ContainsRune(" :+()", r) {
		return '_'
	}
	return r
}
