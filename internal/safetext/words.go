package safetext

import "strings"

// SplitWords follows Python's shlex.split, which the AWS CLI applies to section
// names and to credential_process. Unlike a shell it expands nothing, knows no
// comments, and between double quotes keeps a backslash before $ or a backtick.
func SplitWords(text string) (words []string, ok bool) {
	var word strings.Builder
	var quote rune
	inWord := false
	escaped := false
	for _, r := range text {
		switch {
		case escaped:
			if quote == '"' && r != '"' && r != '\\' {
				word.WriteByte('\\')
			}
			word.WriteRune(r)
			escaped = false
		case r == '\\' && quote != '\'':
			inWord = true
			escaped = true
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			inWord = true
			quote = r
		case quote == 0 && strings.ContainsRune(" \t\r\n", r):
			if inWord {
				words = append(words, word.String())
			}
			word.Reset()
			inWord = false
		default:
			word.WriteRune(r)
			inWord = true
		}
	}
	if inWord {
		words = append(words, word.String())
	}
	return words, quote == 0 && !escaped
}
