package config

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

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

// has reports whether a mapping gives a key, which tells a written 0 from a missing value.
func (p place) has(name string) bool { return p.key(name).node != p.node }

func (p place) errorf(format string, values ...any) error {
	return fmt.Errorf("line %d: %s", p.node.Line, fmt.Sprintf(format, values...))
}
