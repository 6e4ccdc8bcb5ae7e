package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Parse reads a configuration. Its errors name the line at fault.
func Parse(content []byte) (*Config, error) {
	root, err := parseTree(content)
	if err != nil {
		return nil, withoutGoTypes(err)
	}
	config := defaults()
	if err := decodeTree(root, &config); err != nil {
		return nil, withoutGoTypes(err)
	}
	if err := config.validate(place{root}); err != nil {
		return nil, err
	}
	config.Index()
	return &config, nil
}

func parseTree(content []byte) (*yaml.Node, error) {
	if err := checkEntries(content); err != nil {
		return nil, err
	}
	var document yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return nil, errors.New("line 1: the file is empty")
	}
	if err != nil {
		return nil, withLikelyCause(withLine(err, content), content)
	}
	if err := refuseMoreDocuments(decoder); err != nil {
		return nil, err
	}
	root := document.Content[0]
	if _, err := measure(root, map[*yaml.Node]extent{}); err != nil {
		return nil, err
	}
	return root, checkTree(root, nil)
}

// refuseMoreDocuments allows only empty ones, such as a closing --- makes.
func refuseMoreDocuments(decoder *yaml.Decoder) error {
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if document.Content[0].Tag != "!!null" {
			return fmt.Errorf("line %d: a second document would be ignored", document.Line)
		}
	}
}

// withLine adds a line number to a syntax error that has none, as for a fault of encoding.
// It reads the error's text because the YAML library has no type for syntax errors.
func withLine(err error, content []byte) error {
	if strings.Contains(err.Error(), "line ") {
		return err
	}
	return fmt.Errorf("line %d: %s", firstBadlyEncodedLine(content), strings.TrimPrefix(err.Error(), "yaml: "))
}

// pastingFaults are what copying from a page or a chat leaves in a file, and the library's errors do not name.
var pastingFaults = []struct {
	pattern *regexp.Regexp
	cause   string
}{
	{regexp.MustCompile(`^ *\t\s*[^\s#]`), "is indented with a tab"},
	{regexp.MustCompile(`^[^#]*\x{A0}`), "has a no-break space"},
	{regexp.MustCompile("^```"), "is a Markdown fence"},
}

func withLikelyCause(err error, content []byte) error {
	number := 0
	for line := range bytes.SplitSeq(content, []byte("\n")) {
		number++
		for _, fault := range pastingFaults {
			if fault.pattern.Match(line) {
				return fmt.Errorf("%w (line %d %s)", err, number, fault.cause)
			}
		}
	}
	return err
}

func firstBadlyEncodedLine(content []byte) int {
	isControl := func(r rune) bool { return r < ' ' && r != '\t' && r != '\r' }
	number := 0
	for line := range bytes.SplitSeq(content, []byte("\n")) {
		number++
		if !utf8.Valid(line) || bytes.ContainsFunc(line, isControl) {
			return number
		}
	}
	return 1
}

var (
	unknownField = regexp.MustCompile(`field (.*) not found in type \S+`)
	wrongType    = regexp.MustCompile(`cannot unmarshal .* into (\S+)`)
)

// withoutGoTypes puts the library's errors in the words of the file.
func withoutGoTypes(err error) error {
	typeErr, ok := errors.AsType[*yaml.TypeError](err)
	if !ok {
		return errors.New(strings.TrimPrefix(err.Error(), "yaml: "))
	}
	text := unknownField.ReplaceAllString(typeErr.Errors[0], `unknown key "$1"`)
	text = wrongType.ReplaceAllStringFunc(text, func(match string) string {
		goType := wrongType.FindStringSubmatch(match)[1]
		return "expected " + describeType(goType)
	})
	return errors.New(text)
}

func describeType(goType string) string {
	switch {
	case goType == "bool":
		return "true or false"
	case goType == "string":
		return "text"
	case strings.HasPrefix(goType, "[]"):
		return "a list, such as [a, b]"
	}
	return "keys with values"
}
