package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Parse reads a configuration. Its errors name the line at fault, unless the YAML library does not know it.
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
	if err := config.runTests(place{root}.key("tests")); err != nil {
		return nil, err
	}
	config.File = newFile(content)
	return &config, nil
}

func parseTree(content []byte) (*yaml.Node, error) {
	if err := checkEntries(content); err != nil {
		return nil, err
	}
	var document yaml.Node
	decoder := yaml.NewDecoder(transform.NewReader(bytes.NewReader(content), unicode.BOMOverride(transform.Nop)))
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return nil, errors.New("line 1: the file is empty")
	}
	if err != nil {
		return nil, err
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
