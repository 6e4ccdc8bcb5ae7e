package target

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// IsStopped reports whether EC2 says that the target is stopped, or about to be.
func (t Target) IsStopped() bool {
	state := t.State
	return state == "stopped" || state == "stopping"
}

// PreferRunning drops the stopped matches of a name, unless all are stopped. It keeps one whose name
// differs from another's in case alone: ssh lower-cases what was typed, so either may have been meant.
func PreferRunning(matches []Target) []Target {
	running := slices.DeleteFunc(slices.Clone(matches), Target.IsStopped)
	if len(running) == 0 {
		return matches
	}
	return slices.DeleteFunc(slices.Clone(matches), func(match Target) bool {
		isSpeltOtherwise := func(other Target) bool {
			return other.Name != match.Name && strings.EqualFold(other.Name, match.Name)
		}
		return match.IsStopped() && !slices.ContainsFunc(running, isSpeltOtherwise)
	})
}

const maxMatchesShown = 10

// DescribeMatches says, in one line, that a name has several matches, and which.
func DescribeMatches(name string, matches []Target) string {
	inOneRegion := !slices.ContainsFunc(matches, func(match Target) bool {
		return match.Scope.Region != matches[0].Scope.Region
	})
	noun := "instances"
	var shown []string
	for _, match := range matches[:min(len(matches), maxMatchesShown)] {
		if id, ok := ParseContainerID(match.ID); ok {
			noun = "tasks"
			shown = append(shown, id.shortName(match, inOneRegion))
			continue
		}
		details := cmp.Or(match.State, match.Agent)
		if !inOneRegion {
			details += ", " + match.Scope.Region
		}
		shown = append(shown, fmt.Sprintf("%s (%q, %s)", match.ID, match.Name, details))
	}
	if len(matches) > maxMatchesShown {
		shown = append(shown, "…")
	}
	return fmt.Sprintf("%d %s match %q: %s", len(matches), noun, name, strings.Join(shown, ", "))
}
