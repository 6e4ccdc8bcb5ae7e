package execute

import (
	"strings"
	"unicode"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// labels counts the machines of a run that bear each name, in lower case.
type labels map[string]int

func newLabels(targets []target.Target) labels {
	counts := labels{}
	for _, t := range targets {
		counts[strings.ToLower(t.Name)]++
	}
	return counts
}

// of returns the machine's name, with its id wherever the name alone could mislead.
func (l labels) of(t target.Target) string {
	name := strings.Map(harmless, t.Name)
	switch {
	case name == "":
		return t.ID
	case name != t.Name, l[strings.ToLower(name)] > 1, target.IsID(name), name == "ssm-proxy":
		return name + "(" + t.ID + ")"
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
