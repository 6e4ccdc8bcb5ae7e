package policy

import (
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// MayCover is false only where the rules could cover no instance that a name matches.
func (rules Rules) MayCover(name string) bool {
	return slices.ContainsFunc(rules, func(r *Rule) bool { return r.Targets.mayCover(name) })
}

// notOnlyANameTag matches what could also be a tag, a group, an address or a private DNS name.
var notOnlyANameTag = regexp.MustCompile(`(?i)[=:]|^[\d.]+$|^ip-|\.internal$`)

func (t Targets) mayCover(name string) bool {
	if target.IsID(name) {
		return t.IDs == nil || slices.Contains(t.IDs, name)
	}
	pattern, byName := t.Tags["Name"]
	return !byName || notOnlyANameTag.MatchString(name) || matches(strings.ToLower(pattern), strings.ToLower(name))
}

// Cover reports whether an instance has the id and every tag.
func (t Targets) Cover(instance target.Target) bool {
	for key, pattern := range t.Tags {
		value, tagged := instance.Tags[key]
		if !tagged || !matches(pattern, value) {
			return false
		}
	}
	return t.IDs == nil || slices.Contains(t.IDs, instance.ID)
}

// matches treats only * as special.
func matches(pattern, text string) bool {
	parts := strings.Split(pattern, "*")
	if len(parts) == 1 {
		return pattern == text
	}
	last := len(parts) - 1
	rest, ok := strings.CutPrefix(text, parts[0])
	if !ok {
		return false
	}
	for _, part := range parts[1:last] {
		_, rest, ok = strings.Cut(rest, part)
		if !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, parts[last])
}

// MayOverlap is false only where no instance could satisfy both.
func (t Targets) MayOverlap(other Targets) bool {
	if t.IDs != nil && other.IDs != nil && !overlap(t.IDs, other.IDs) {
		return false
	}
	for key, ours := range t.Tags {
		theirs, inBoth := other.Tags[key]
		if inBoth && (excludes(ours, theirs) || excludes(theirs, ours)) {
			return false
		}
	}
	return true
}

// excludes reports whether other stands for a single value, and pattern does not match it.
func excludes(pattern, other string) bool {
	return !strings.Contains(other, "*") && !matches(pattern, other)
}
