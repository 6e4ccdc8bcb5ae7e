package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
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

// place is a position in the file, which gives an error its line number.
type place struct{ node *yaml.Node }

// key moves to a mapping's value, or stays if there is none.
func (p place) key(name string) place {
	if p.node.Kind != yaml.MappingNode {
		return p
	}
	// A mapping's content is its keys and values in turn.
	for i := 0; i+1 < len(p.node.Content); i += 2 {
		key := p.node.Content[i]
		if key.Value == name {
			value := *p.node.Content[i+1]
			value.Line = key.Line
			return place{&value}
		}
	}
	return p
}

// keys is key for all of a mapping's keys, in one pass.
func (p place) keys() map[string]place {
	places := map[string]place{}
	if p.node.Kind != yaml.MappingNode {
		return places
	}
	for pair := range slices.Chunk(p.node.Content, 2) {
		value := *pair[1]
		value.Line = pair[0].Line
		places[pair[0].Value] = place{&value}
	}
	return places
}

func (p place) item(i int) place {
	if p.node.Kind == yaml.SequenceNode && i < len(p.node.Content) {
		return place{p.node.Content[i]}
	}
	return p
}

func (p place) errorf(format string, values ...any) error {
	return fmt.Errorf("line %d: %s", p.node.Line, fmt.Sprintf(format, values...))
}
