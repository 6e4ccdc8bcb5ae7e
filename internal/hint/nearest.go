package hint

import (
	"fmt"
	"strings"
)

// Nearest returns the few names that a mistyped one is most likely to stand for, if there are any.
func Nearest(typed string, names []string) (nearest []string) {
	const (
		mostShown      = 3
		shortestPrefix = 3
		lettersPerEdit = 3
		mostEdits      = 2
	)
	typed = strings.ToLower(typed)
	fewest := min(len(typed)/lettersPerEdit, mostEdits)
	for _, name := range names {
		lower := strings.ToLower(name)
		edits := editDistance(typed, lower)
		if len(typed) >= shortestPrefix && (strings.HasPrefix(lower, typed) || strings.HasSuffix(lower, "-"+typed)) {
			edits = min(edits, 1)
		}
		if edits < fewest {
			fewest = edits
			nearest = nil
		}
		if edits == fewest {
			nearest = append(nearest, name)
		}
	}
	return nearest[:min(len(nearest), mostShown)]
}

// DidYouMean is the start of a hint, and is empty if there are no names.
func DidYouMean(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return "Did you mean `" + strings.Join(names, "` or `") + "`? "
}

// SomeOf joins the first few names for a message, and counts the rest.
func SomeOf(names []string, separator string) string {
	const mostNamed = 10
	if len(names) <= mostNamed {
		return strings.Join(names, separator)
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:mostNamed], separator), len(names)-mostNamed)
}

// editDistance counts the letters that are added, dropped, changed, or swapped with the next.
func editDistance(a, b string) int {
	// cost[i][j] is the distance between a[:i] and b[:j].
	cost := make([][]int, len(a)+1)
	for i := range cost {
		cost[i] = make([]int, len(b)+1)
		for j := range cost[i] {
			switch {
			case i == 0 || j == 0:
				cost[i][j] = i + j
			case a[i-1] == b[j-1]:
				cost[i][j] = cost[i-1][j-1]
			default:
				cost[i][j] = 1 + min(cost[i-1][j], cost[i][j-1], cost[i-1][j-1])
			}
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				cost[i][j] = min(cost[i][j], cost[i-2][j-2]+1)
			}
		}
	}
	return cost[len(a)][len(b)]
}
