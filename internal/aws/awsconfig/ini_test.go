package awsconfig

import (
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

// FuzzParseSections checks that a file means the same however an editor saves it, and
// that no text can change a profile that stands before it under another name.
func FuzzParseSections(f *testing.F) {
	f.Add("[default]\nregion = us-east-1 # home\n  output: json\n")
	f.Add("[DEFAULT]\na=1\n[profile x]\ns3 =\n  endpoint_url = 'u'\n; note\n[profile x]\nA = 2")
	f.Add("stray\n[ a]b ]\nrole_arn = r\n\tsource_profile = p\n")
	f.Fuzz(func(t *testing.T, text string) {
		sections := contentOf(parseSections(text))
		headers := map[string]bool{}
		for _, s := range sections {
			if headers[s.header] || !strings.Contains(text, "["+s.header+"]") {
				t.Fatalf("the section %q is repeated or made up", s.header)
			}
			headers[s.header] = true
			for key := range s.settings {
				if key == "" || !strings.Contains(s.settings[key], s.settings.word(key)) {
					t.Fatalf("the key %q has the word %q", key, s.settings.word(key))
				}
			}
		}

		saved := map[string][]byte{
			"CRLF":         []byte("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")),
			"comments":     []byte("# first\n" + strings.ReplaceAll(text, "\n", "\n; note\n\n")),
			"padded lines": []byte("\n" + strings.ReplaceAll(text, "\n", " \t\n")),
		}
		if utf8.ValidString(text) {
			saved["UTF-16"], _ = binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+text)))
		}
		path := filepath.Join(t.TempDir(), "config")
		for name, content := range saved {
			must(t, os.WriteFile(path, content, 0o600))
			read, err := readSections(path)
			must(t, err)
			if got := contentOf(read); !reflect.DeepEqual(got, sections) {
				t.Fatalf("with %s it is %v, not %v", name, got, sections)
			}
		}

		if strings.Contains(text, "[mine]") || strings.Contains(text, "[DEFAULT]") {
			return
		}
		first := parseSections("[mine]\nregion = here\n[theirs]\n" + text)[0]
		if first.header != "mine" || !maps.Equal(first.settings, settings{"region": "here"}) {
			t.Fatalf("the profile before it became %v", first)
		}
	})
}

// contentOf leaves out the line numbers.
func contentOf(sections []*section) (content []section) {
	for _, s := range sections {
		content = append(content, section{header: s.header, settings: s.settings})
	}
	return content
}
