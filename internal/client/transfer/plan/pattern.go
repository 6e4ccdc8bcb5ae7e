package plan

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// match reports whether one name fits one part of a pattern, by the rules of glob(7).
// path.Match will not do: it knows neither [!a] nor [[:digit:]], and rejects a lone [.
func match(pattern, name string) bool {
	// After a mismatch, the latest star takes one character more.
	starPattern, starName, starred := "", "", false
	for pattern != "" || name != "" {
		if rest, ok := strings.CutPrefix(pattern, "*"); ok {
			starPattern, starName, starred = rest, name, true
			pattern = rest
			continue
		}
		if pattern != "" && name != "" {
			_, size := utf8.DecodeRuneInString(name)
			if rest, ok := matchCharacter(pattern, name[:size]); ok {
				pattern, name = rest, name[size:]
				continue
			}
		}
		if !starred || starName == "" {
			return false
		}
		_, size := utf8.DecodeRuneInString(starName)
		starName = starName[size:]
		pattern, name = starPattern, starName
	}
	return true
}

// matchCharacter tries the start of a pattern on one character, and returns the rest of the pattern.
func matchCharacter(pattern, character string) (rest string, ok bool) {
	switch pattern[0] {
	case '?':
		return pattern[1:], true
	case '[':
		r, _ := utf8.DecodeRuneInString(character)
		if rest, ok, closed := matchSet(pattern[1:], r); closed {
			return rest, ok
		}
	}
	literal, rest := nextLiteral(pattern)
	return rest, literal == character
}

// nextLiteral takes one character, and any backslash before it.
func nextLiteral(pattern string) (character, rest string) {
	if len(pattern) > 1 && pattern[0] == '\\' {
		pattern = pattern[1:]
	}
	_, size := utf8.DecodeRuneInString(pattern)
	return pattern[:size], pattern[size:]
}

// matchSet reads what follows a [. If that is never closed, the [ is an ordinary character.
func matchSet(set string, r rune) (rest string, ok, closed bool) {
	negated := strings.HasPrefix(set, "!") || strings.HasPrefix(set, "^")
	if negated {
		set = set[1:]
	}
	found := false
	for first := true; set != ""; first = false {
		if set[0] == ']' && !first {
			return set[1:], found != negated, true
		}
		if class, after, isClass := cutClass(set); isClass {
			found = found || class(r)
			set = after
			continue
		}
		var low, high string
		low, set = nextLiteral(set)
		high = low
		if len(set) > 1 && set[0] == '-' && set[1] != ']' {
			high, set = nextLiteral(set[1:])
		}
		found = found || low <= string(r) && string(r) <= high
	}
	return "", false, false
}

func cutClass(set string) (class func(rune) bool, rest string, ok bool) {
	inside, opens := strings.CutPrefix(set, "[:")
	name, rest, closes := strings.Cut(inside, ":]")
	class = classes[name]
	return class, rest, opens && closes && class != nil
}

var classes = map[string]func(rune) bool{
	"alnum":  func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) },
	"alpha":  unicode.IsLetter,
	"blank":  func(r rune) bool { return r == ' ' || r == '\t' },
	"cntrl":  unicode.IsControl,
	"digit":  unicode.IsDigit,
	"graph":  func(r rune) bool { return unicode.IsPrint(r) && r != ' ' },
	"lower":  unicode.IsLower,
	"print":  unicode.IsPrint,
	"punct":  func(r rune) bool { return unicode.IsPunct(r) || unicode.IsSymbol(r) },
	"space":  unicode.IsSpace,
	"upper":  unicode.IsUpper,
	"xdigit": func(r rune) bool { return strings.ContainsRune("0123456789abcdefABCDEF", r) },
}

// matchVisible is match with the shell's rule that only a dot matches a leading dot.
func matchVisible(pattern, name string) bool {
	if first, _ := nextLiteral(pattern); strings.HasPrefix(name, ".") && first != "." {
		return false
	}
	return match(pattern, name)
}

// unescape returns the one name that a part stands for, unless it has a wildcard.
func unescape(pattern string) (name string, literal bool) {
	var text strings.Builder
	for pattern != "" {
		if strings.ContainsAny(pattern[:1], "*?[") {
			return "", false
		}
		var character string
		character, pattern = nextLiteral(pattern)
		text.WriteString(character)
	}
	return text.String(), true
}

// excludes reports whether an --exclude pattern covers a file. The first of names is
// the source's own, and the rest lead from there to the file.
func excludes(pattern string, names []string, isFolder bool) bool {
	pattern, foldersOnly := strings.CutSuffix(pattern, "/")
	pattern, anchored := strings.CutPrefix(pattern, "/")
	parts := strings.Split(pattern, "/")
	if foldersOnly && !isFolder || len(parts) > len(names) || anchored && len(parts) != len(names)-1 {
		return false
	}
	for i, name := range names[len(names)-len(parts):] {
		if !match(parts[i], name) {
			return false
		}
	}
	return true
}
