package awsconfig

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
)

const (
	// maxFileSize is room for tens of thousands of generated profiles.
	maxFileSize = 16 << 20
	// maxTokenSize is for whatever holds one token or one set of keys, which take a few KiB.
	maxTokenSize = 1 << 20
)

// settings are the keys of one section, with their values as written.
type settings map[string]string

type section struct {
	header   string
	settings settings
}

// readSections takes a file that is missing or unreadable for empty, as the AWS CLI does.
func readSections(path string) ([]section, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, nil
	}
	content, err := bounded.ReadFile(path, maxFileSize)
	if errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return parseSections(decodeText(content)), nil
}

// decodeText allows for the byte-order marks that Notepad and PowerShell write.
func decodeText(content []byte) string {
	wide, isWide := bytes.CutPrefix(content, []byte{0xff, 0xfe})
	if !isWide {
		return strings.TrimPrefix(string(content), "\ufeff")
	}
	units := make([]uint16, len(wide)/2)
	for i := range units {
		units[i] = uint16(wide[2*i]) | uint16(wide[2*i+1])<<8
	}
	return string(utf16.Decode(units))
}

// parseSections follows Python's configparser, which the AWS CLI uses. Where that
// refuses a file, this skips stray lines and lets the later of two duplicates win.
func parseSections(text string) []section {
	var sections []section
	byHeader := map[string]settings{"DEFAULT": {}}
	var current settings
	var key string
	var value strings.Builder
	keyIndent := 0
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		content := strings.TrimSpace(line)
		indent := len(line) - len(strings.TrimLeftFunc(line, unicode.IsSpace))
		headerEnd := strings.LastIndex(content, "]")
		separator := strings.IndexAny(content, "=:")
		switch {
		case content == "" || content[0] == '#' || content[0] == ';':
		case key != "" && indent > keyIndent:
			value.WriteString("\n" + content)
			current[key] = value.String()
		case content[0] == '[' && headerEnd > 1:
			header := content[1:headerEnd]
			if byHeader[header] == nil {
				byHeader[header] = settings{}
				sections = append(sections, section{header, byHeader[header]})
			}
			current = byHeader[header]
			key = ""
		case current != nil && separator > 0:
			key = strings.ToLower(strings.TrimSpace(content[:separator]))
			keyIndent = indent
			value.Reset()
			value.WriteString(strings.TrimSpace(content[separator+1:]))
			current[key] = value.String()
		}
	}
	for i := range sections {
		sections[i].settings = merge(byHeader["DEFAULT"], sections[i].settings)
		sections[i].settings.liftIndented()
	}
	return sections
}

var indentedSetting = regexp.MustCompile(`^(\w+)\s*=\s*(.*)$`)

// liftIndented recovers keys that were indented by mistake, and so became part of
// the value above them. The AWS CLI chokes on such a value where it uses it.
func (s settings) liftIndented() {
	for _, key := range slices.Sorted(maps.Keys(s)) {
		first, rest, continued := strings.Cut(s[key], "\n")
		if !continued || first == "" || key == "credential_process" || !usedByTheCLI(key) {
			continue
		}
		s[key] = first
		for line := range strings.SplitSeq(rest, "\n") {
			if match := indentedSetting.FindStringSubmatch(line); match != nil {
				s[strings.ToLower(match[1])] = match[2]
			}
		}
	}
}

func usedByTheCLI(key string) bool {
	switch key {
	case "aws_access_key_id", "aws_secret_access_key", "role_arn", "source_profile", "region", "output":
		return true
	}
	return false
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
