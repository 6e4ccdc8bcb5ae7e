package config

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"
)

const (
	// maxEntries bounds the keys, list items and comments of a file. The YAML library needs up to 400 bytes for
	// each, so the file's size alone does not bound the memory.
	maxEntries = 1_250_000
	// maxExpandedText bounds the bytes of all values, with each alias written out.
	maxExpandedText = 32 << 20
)

// checkEntries comes before parsing, so it counts the punctuation that an entry needs, even in quoted text.
func checkEntries(content []byte) error {
	entries := 0
	for i, b := range content {
		switch b {
		case ',', ':', '?', '[', '{', '#':
			entries++
		case '-':
			// A dash is no item's if printable ASCII follows, as in an id.
			if i+1 == len(content) || content[i+1] <= ' ' || content[i+1] > '~' {
				entries++
			}
		}
		if entries > maxEntries {
			line := 1 + bytes.Count(content[:i], []byte("\n"))
			return fmt.Errorf("line %d: the file is over the limit of %d keys, list items and comments", line, maxEntries)
		}
	}
	return nil
}

// An extent is the size of a node, with each alias written out.
type extent struct{ entries, text int }

// measure refuses a node that aliases make too large. anchors has the anchored nodes that have ended so far.
func measure(node *yaml.Node, anchors map[*yaml.Node]extent) (extent, error) {
	if node.Kind == yaml.AliasNode {
		size, ended := anchors[node.Alias]
		if !ended {
			return size, place{node}.errorf("the anchor %.40q contains itself", node.Value)
		}
		return size, nil
	}
	size := extent{entries: len(node.Content), text: len(node.Value)}
	if node.Kind == yaml.MappingNode {
		size.entries /= 2
	}
	for _, child := range node.Content {
		part, err := measure(child, anchors)
		if err != nil {
			return size, err
		}
		size.entries += part.entries
		size.text += part.text
		if size.entries > maxEntries || size.text > maxExpandedText {
			const format = "aliases expand the file over the limit of %d keys and list items, or %d MiB"
			return size, place{child}.errorf(format, maxEntries, maxExpandedText>>20)
		}
	}
	if node.Anchor != "" {
		anchors[node] = size
	}
	return size, nil
}
