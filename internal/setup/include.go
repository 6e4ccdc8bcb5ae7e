package setup

import (
	"errors"
	"regexp"
	"strings"
)

const byteOrderMark = "\uFEFF"

var startsBlock = regexp.MustCompile(`(?i)^\s*(host|match)[\s=]`)

// withInclude makes line the first of a config, unless it is already there above
// every Host and Match. All other bytes stay as they are.
func withInclude(config, line string) (string, error) {
	if strings.Contains(config, "\x00") {
		return "", errors.New("it is saved as UTF-16, which ssh cannot read; save it as UTF-8")
	}
	for existing := range strings.Lines(strings.TrimPrefix(config, byteOrderMark)) {
		if strings.TrimSpace(existing) == line {
			return config, nil
		}
		if startsBlock.MatchString(existing) {
			break
		}
	}
	ending := "\n"
	if first, _, _ := strings.Cut(config, "\n"); strings.HasSuffix(first, "\r") {
		ending = "\r\n"
	}
	mark, rest := splitMark(withoutInclude(config, line))
	return mark + line + ending + rest, nil
}

func withoutInclude(config, line string) string {
	mark, rest := splitMark(config)
	var kept strings.Builder
	for existing := range strings.Lines(rest) {
		if strings.TrimSpace(existing) != line {
			kept.WriteString(existing)
		}
	}
	return mark + kept.String()
}

func splitMark(config string) (mark, rest string) {
	rest = strings.TrimPrefix(config, byteOrderMark)
	return config[:len(config)-len(rest)], rest
}
