package policy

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

// MaxSize is the limit on a configuration file.
const MaxSize = 8 << 20

// Parse reads a configuration. Its errors name the line at fault.
func Parse(content []byte) (*Config, error) {
	if len(content) > MaxSize {
		return nil, fmt.Errorf("the file is over the limit of %d MiB", MaxSize>>20)
	}
	root, err := parseTree(content)
	if err != nil {
		return nil, plainly(err)
	}
	config := defaults()
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	decoder.KnownFields(true)
	if err := decoder.Decode(&config); err != nil {
		return nil, plainly(err)
	}
	if err := config.validate(place{root}); err != nil {
		return nil, err
	}
	return &config, nil
}

func parseTree(content []byte) (*yaml.Node, error) {
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	err := decoder.Decode(&document)
	switch {
	case errors.Is(err, io.EOF):
		return nil, errors.New("line 1: the file is empty")
	case err != nil && !strings.Contains(err.Error(), "line "):
		return nil, fmt.Errorf("line %d: %s", firstOddLine(content), strings.TrimPrefix(err.Error(), "yaml: "))
	case err != nil:
		return nil, err
	}
	for !errors.Is(err, io.EOF) {
		if err = decoder.Decode(&second); err == nil && second.Content[0].Tag != "!!null" {
			return nil, fmt.Errorf("line %d: a second document would be ignored", second.Line)
		} else if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
	}
	return document.Content[0], refuseNulls(document.Content[0])
}

// firstOddLine finds a fault of encoding, for which the YAML library gives no line.
func firstOddLine(content []byte) int {
	for n, line := range bytes.Split(content, []byte("\n")) {
		if !utf8.Valid(line) || bytes.ContainsFunc(line, func(r rune) bool { return r < ' ' && r != '\t' && r != '\r' }) {
			return n + 1
		}
	}
	return 1
}

// refuseNulls keeps a forgotten value from reading as "no condition".
func refuseNulls(node *yaml.Node) error {
	if node.Tag == "!!null" {
		return fmt.Errorf("line %d: a value is missing", node.Line)
	}
	for _, child := range node.Content {
		if err := refuseNulls(child); err != nil {
			return err
		}
	}
	return nil
}

var (
	unknownField = regexp.MustCompile(`field (.*) not found in type \S+`)
	wrongType    = regexp.MustCompile(`cannot unmarshal .* into (\S+)`)
)

// plainly takes Go's type names out of the library's errors.
func plainly(err error) error {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	if many, ok := errors.AsType[*yaml.TypeError](err); ok {
		text = unknownField.ReplaceAllString(many.Errors[0], `unknown key "$1"`)
		text = wrongType.ReplaceAllStringFunc(text, func(match string) string {
			switch goType := wrongType.FindStringSubmatch(match)[1]; {
			case goType == "bool":
				return "expected true or false"
			case strings.HasPrefix(goType, "[]"):
				return "expected a list, such as [a, b]"
			case goType == "string":
				return "expected text"
			}
			return "expected keys with values"
		})
	}
	return errors.New(text)
}

// place is a spot in the file, for errors.
type place struct{ node *yaml.Node }

// key moves to a mapping's value, or stays if there is none.
func (p place) key(name string) place {
	for i := 0; p.node.Kind == yaml.MappingNode && i+1 < len(p.node.Content); i += 2 {
		if p.node.Content[i].Value == name {
			value := *p.node.Content[i+1]
			value.Line = p.node.Content[i].Line
			return place{&value}
		}
	}
	return p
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
