package config

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxKeys bounds a mapping, and so the users.
const maxKeys = 50_000

// mayBeEmpty has the places where commenting the last entry out takes access away. An error there
// would fail the reload, and so leave the access in force. A * stands for any key or item.
var mayBeEmpty = [][]string{
	{"user_cas"},
	{"operators"},
	{"auditors"},
	{"previous_host_keys"},
	{"users"},
	{"users", "*"},
	{"users", "*", "keys"},
	{"users", "*", "keys", "*"},
	{"users", "*", "groups"},
	{"rules"},
	{"rules", "*", "users"},
	{"rules", "*", "groups"},
	{"rules", "*", "approval", "by"},
	{"workloads"},
	{"workloads", "*", "groups"},
}

// pathKeys have the places that name a file or a folder.
var pathKeys = [][]string{
	{"state_dir"}, {"audit_log"}, {"host_key"}, {"host_key", "*"}, {"host_certificate"}, {"sso", "client_secret_file"},
	{"notify", "secret_file"},
}

func isAmong(places [][]string, path []string) bool {
	return slices.ContainsFunc(places, func(place []string) bool {
		return slices.EqualFunc(place, path, func(want, got string) bool { return want == "*" || want == got })
	})
}

// checkTree refuses what the YAML library would read as something that was not meant.
func checkTree(node *yaml.Node, path []string) error {
	if err := checkNode(node, path); err != nil {
		return err
	}
	if node.Kind == yaml.MappingNode {
		return checkMapping(node, path)
	}
	for _, item := range node.Content {
		if err := checkTree(item, append(path, "*")); err != nil {
			return err
		}
	}
	return nil
}

func checkNode(node *yaml.Node, path []string) error {
	at := place{node}
	node = resolved(node)
	switch {
	case node.Tag == "!!null" && !isAmong(mayBeEmpty, path):
		// A forgotten value must not read as "no condition".
		return at.errorf("a value is missing")
	case node.Tag != "" && !strings.HasPrefix(node.Tag, "!!"):
		return at.errorf("YAML takes %.40q for a tag and drops it; quote it if it is text, as ! does not mean \"not\"",
			node.Tag)
	case strings.HasPrefix(node.Value, "~") && isAmong(pathKeys, path):
		return at.errorf("~ is not expanded; write the whole path, or ./%s for a folder of that name", node.Value)
	}
	return nil
}

// checkMapping stops at the first repeated key. The library would make an error for each pair of them.
func checkMapping(node *yaml.Node, path []string) error {
	if len(node.Content) > 2*maxKeys {
		return place{node}.errorf("there are more than %d keys here", maxKeys)
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, name := pair[0], resolved(pair[0]).Value
		if err := checkTree(key, nil); err != nil {
			return err
		}
		if first, repeated := lines[name]; repeated {
			return fmt.Errorf("line %d: mapping key %.80q already defined at line %d", key.Line, name, first)
		}
		lines[name] = key.Line
		if err := checkTree(pair[1], append(path, key.Value)); err != nil {
			return err
		}
	}
	return nil
}

// resolved returns the node that an alias stands for, and any other as it is.
func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
