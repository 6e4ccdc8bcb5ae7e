package awsconfig

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
)

// maxFileSize is room for tens of thousands of generated profiles.
const maxFileSize = 16 << 20

// settings are the keys of one section, with their values as written.
type settings map[string]string

type section struct {
	header   string
	settings settings
	line     int // of the header
	// misindented is the first line that is indented under a key with a one-line value, or 0.
	misindented int
}

// oneLineKeys are those whose value the AWS CLI fails on if an indented line continues it.
var oneLineKeys = []string{
	"aws_access_key_id", "aws_secret_access_key", "role_arn", "source_profile", "region", "output",
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// readSections treats a missing or unreadable file as empty, as the AWS CLI does.
func readSections(path string) ([]*section, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, nil
	}
	content, err := bounded.ReadText(path, maxFileSize)
	if errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return parseSections(string(content)), nil
}

// parseSections follows Python's configparser, which the AWS CLI uses. Where that
// refuses a file, this skips stray lines and lets the later of two duplicates win.
func parseSections(text string) []*section {
	var sections []*section
	byHeader := map[string]*section{"DEFAULT": {settings: settings{}}}
	var current *section
	var key string
	var value strings.Builder
	keyIndent := 0
	number := 0
	for line := range strings.Lines(lineEnds.Replace(text)) {
		number++
		content := strings.TrimSpace(line)
		indent := len(line) - len(strings.TrimLeftFunc(line, unicode.IsSpace))
		headerEnd := strings.LastIndex(content, "]")
		separator := strings.IndexAny(content, "=:")
		switch {
		case content == "" || content[0] == '#' || content[0] == ';':
		case key != "" && indent > keyIndent:
			if current.misindented == 0 && value.Len() > 0 && value.String()[0] != '\n' && slices.Contains(oneLineKeys, key) {
				current.misindented = number
			}
			value.WriteString("\n" + content)
			current.settings[key] = value.String()
		case content[0] == '[' && headerEnd > 1:
			header := content[1:headerEnd]
			if byHeader[header] == nil {
				byHeader[header] = &section{header: header, settings: settings{}, line: number}
				sections = append(sections, byHeader[header])
			}
			current = byHeader[header]
			key = ""
		case current != nil && separator > 0:
			key = strings.ToLower(strings.TrimSpace(content[:separator]))
			keyIndent = indent
			value.Reset()
			value.WriteString(strings.TrimSpace(content[separator+1:]))
			current.settings[key] = value.String()
		}
	}
	for _, s := range sections {
		s.settings = merge(byHeader["DEFAULT"].settings, s.settings)
	}
	return sections
}

func merge(under, over settings) settings {
	merged := settings{}
	maps.Copy(merged, under)
	maps.Copy(merged, over)
	return merged
}

var trailingComment = regexp.MustCompile(`(?s)\s[#;].*`)

// word returns a value that can hold neither spaces nor quotes, such as a region or
// an ARN, so that a comment after it or quotes around it can safely be dropped.
func (s settings) word(key string) string {
	value := strings.TrimSpace(trailingComment.ReplaceAllString(s[key], ""))
	if n := len(value); n >= 2 && value[0] == value[n-1] && (value[0] == '"' || value[0] == '\'') {
		return value[1 : n-1]
	}
	return value
}

// path returns a file's name as written if there is such a file, and else tidied.
func (s settings) path(key string) string {
	if _, err := os.Stat(s[key]); err == nil {
		return s[key]
	}
	return expandPath(s.word(key))
}

// nested returns the settings that are indented under a key.
func (s settings) nested(key string) settings { return parseSettings(s[key]) }

// parseSettings reads lines of NAME = VALUE.
func parseSettings(text string) settings {
	inner := settings{}
	for line := range strings.SplitSeq(text, "\n") {
		if name, value, ok := strings.Cut(line, "="); ok {
			inner[strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
	}
	return inner
}
