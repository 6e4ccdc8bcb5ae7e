package openssh

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

var beforeQuote = regexp.MustCompile(`(\\*)("|$)`)

// quoteWindows quotes text as one word for a Windows program, for which backslashes
// are special only before a quote.
func quoteWindows(text string) string {
	escaped := beforeQuote.ReplaceAllString(text, "$1$1$2")
	return `"` + strings.ReplaceAll(escaped, `"`, `\"`) + `"`
}

// escapeTokens keeps ssh from expanding a percent sign.
func escapeTokens(text string) string { return strings.ReplaceAll(text, "%", "%%") }

// Words splits a line at spaces outside quotes, and removes the quotes. It stops at a
// comment. That is close enough to both ssh and a shell to read a configuration.
func Words(line string) []string {
	var words []string
	var word strings.Builder
	var quote byte
	inWord := false
	for i := 0; i < len(line); i++ {
		c := line[i]
		switch {
		case c == '\\' && quote != '\'' && i+1 < len(line) && strings.IndexByte(`\"' `, line[i+1]) >= 0:
			i++
			word.WriteByte(line[i])
		case c == quote:
			quote = 0
		case quote != 0:
			word.WriteByte(c)
		case c == '"' || c == '\'':
			quote = c
		case c == '#' && !inWord:
			return words
		case strings.IndexByte(" \t\r\n", c) >= 0:
			if inWord {
				words = append(words, word.String())
			}
			word.Reset()
			inWord = false
			continue
		default:
			word.WriteByte(c)
		}
		inWord = true
	}
	if inWord {
		words = append(words, word.String())
	}
	return words
}

// NushellCannotRead reports whether a word needs quotes that Nushell, as the user's shell, would leave in it.
func NushellCannotRead(word string) bool { return strings.ContainsAny(word, `'\`) }

// QuoteInMatch quotes a word for the shell, without the characters that one version of
// ssh or another would take for its own inside Match's double quotes.
func QuoteInMatch(word string) string {
	if safetext.IsPlainWord(word) && word[0] != '~' {
		return word
	}
	var pairs []string
	for _, character := range `"'\#` {
		pairs = append(pairs, string(character), fmt.Sprintf(`'$(printf '\%03o')'`, character))
	}
	return escapeTokens("'" + strings.NewReplacer(pairs...).Replace(word) + "'")
}
