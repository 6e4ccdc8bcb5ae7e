package safetext

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./~:@+,=-]+$`)

// IsPlainWord reports whether text is one word without quotes.
func IsPlainWord(text string) bool { return plainWord.MatchString(text) }

// QuoteSSH quotes text as one word of an ssh option.
func QuoteSSH(text string) string {
	if IsPlainWord(text) {
		return text
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
}

// QuoteShell quotes text as one word for a POSIX shell. Others read the word too, so it
// avoids two usual forms: rsync knows no \' between quotes, and ssh takes a backslash
// before a closing quote for an escape, and then rejects its whole configuration.
func QuoteShell(text string) string {
	return `'` + strings.NewReplacer(`'`, `'"'"'`, `\`, `'"\\"'`).Replace(text) + `'`
}
