package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// decodeTree decodes a tree that checkTree has passed, in linear time, and refuses unknown keys.
func decodeTree(root *yaml.Node, config *Config) error {
	originals := map[*yaml.Node][]*yaml.Node{}
	splitMappings(root, originals)
	defer func() {
		for mapping, content := range originals {
			mapping.Content = content
		}
	}()
	// Only a Decoder refuses unknown keys, and it takes only text. So it gets a stub, which graft replaces.
	decoder := yaml.NewDecoder(strings.NewReader("{}"))
	decoder.KnownFields(true)
	return decoder.Decode(&graft{root, config})
}

// A graft decodes its own tree in the place of the one that it is given.
type graft struct {
	tree *yaml.Node
	into *Config
}

// UnmarshalYAML has the library's older form, in which decode keeps the Decoder's settings.
func (g *graft) UnmarshalYAML(decode func(any) error) error {
	if err := decode(&overwrite{g.tree}); err != nil {
		return err
	}
	return decode(g.into)
}

// An overwrite replaces the node that is decoded into it.
type overwrite struct{ with *yaml.Node }

// UnmarshalYAML implements [yaml.Unmarshaler].
func (o *overwrite) UnmarshalYAML(node *yaml.Node) error {
	*node = *o.with
	return nil
}

// keysPerPart is the size of the mappings that the library is given. It compares each key of a mapping with
// every other, to find the repeats that checkMapping has already ruled out.
const keysPerPart = 64

// splitMappings rewrites each large mapping as a merge of small ones, <<: [{…}, {…}], which decodes to the same
// value in linear time. It adds what it has replaced to originals.
func splitMappings(node *yaml.Node, originals map[*yaml.Node][]*yaml.Node) {
	for _, child := range node.Content {
		splitMappings(child, originals)
	}
	if node.Kind != yaml.MappingNode || len(node.Content) <= 2*keysPerPart {
		return
	}
	var own, merged, kept []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		switch key, value := pair[0], pair[1]; {
		case resolved(key).Value != "<<":
			own = append(own, pair...)
		case key.Tag != "!!merge":
			kept = pair // A merge would drop this key, whose name is the merge's own.
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = pair[1:]
		}
	}
	parts := &yaml.Node{Kind: yaml.SequenceNode, Line: node.Line}
	for part := range slices.Chunk(own, 2*keysPerPart) {
		parts.Content = append(parts.Content, &yaml.Node{Kind: yaml.MappingNode, Line: part[0].Line, Content: part})
	}
	// In a merge the earlier mapping wins, as a mapping's own keys must.
	parts.Content = append(parts.Content, merged...)
	originals[node] = node.Content
	mergeKey := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!merge", Value: "<<", Line: node.Line}
	node.Content = append([]*yaml.Node{mergeKey, parts}, kept...)
}
