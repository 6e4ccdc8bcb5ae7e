package config

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
)

// Facts returns a sorted line for each value in the text of a configuration, such as "rules.web.login.as: root".
// Two texts that mean the same have the same facts. It knows no key, so it reads the text of any release.
func Facts(text string) ([]string, error) {
	root, err := parseTree([]byte(text))
	if err != nil {
		return nil, err
	}
	facts := appendFacts(nil, "", root)
	slices.Sort(facts)
	return slices.Compact(facts), nil
}

func appendFacts(facts []string, path string, node *yaml.Node) []string {
	node = resolved(node)
	before := len(facts)
	switch {
	case node.Kind == yaml.MappingNode:
		for name, child := range entriesOf(node) {
			if path != "" {
				name = path + "." + name
			}
			facts = appendFacts(facts, name, child)
		}
	case node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			entries, within := entriesOf(resolved(item)), path
			if name := cmp.Or(entries["name"], entries["key"]); name != nil {
				within += "." + textOf(resolved(name))
			}
			facts = appendFacts(facts, within, item)
		}
	case node.Tag != "!!null":
		return append(facts, path+": "+textOf(node))
	}
	if len(facts) == before {
		return append(facts, path+": (empty)")
	}
	return facts
}

// textOf shows a public key by its fingerprint, as the audit log does.
func textOf(scalar *yaml.Node) string {
	var key value.Key
	if strings.Contains(scalar.Value, "AAAA") && key.UnmarshalYAML(scalar) == nil {
		return ssh.FingerprintSHA256(key.PublicKey)
	}
	return scalar.Value
}

// entriesOf returns a mapping's entries, with those that it merges in.
func entriesOf(node *yaml.Node) map[string]*yaml.Node {
	if node.Kind != yaml.MappingNode {
		return nil
	}
	entries := map[string]*yaml.Node{}
	var merged []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		switch from := resolved(pair[1]); {
		case pair[0].Tag != "!!merge":
			entries[resolved(pair[0]).Value] = pair[1]
		case from.Kind == yaml.SequenceNode:
			merged = from.Content
		default:
			merged = pair[1:]
		}
	}
	for _, other := range merged {
		for name, child := range entriesOf(resolved(other)) {
			entries[name] = cmp.Or(entries[name], child)
		}
	}
	return entries
}
