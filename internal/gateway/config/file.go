package config

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
)

// MaxFileSize is the size limit of the configuration.
const MaxFileSize = 8 << 20

// A File is the text of a configuration.
type File struct {
	// Path is empty for text that came from no file.
	Path string
	// Digest is the SHA-256 of the content, as sha256sum prints it.
	Digest string

	content []byte
}

func newFile(content []byte) File {
	digest := sha256.Sum256(content)
	return File{Digest: hex.EncodeToString(digest[:]), content: content}
}

// ownKeys may differ between replicas that run the same configuration, as two on one machine must.
var ownKeys = []string{"listen", "admin_listen", "console.listen", "state_dir", "audit_log"}

// Shared returns a digest of what the file means, without the keys that are each replica's own. It is empty for
// a file that is not YAML.
func (f File) Shared() string {
	root, err := parseTree(f.content)
	if err != nil {
		return ""
	}
	digest := sha256.New()
	entries := entriesOf(root)
	if console := entries["console"]; console != nil {
		delete(entries, "console")
		for name, node := range entriesOf(resolved(console)) {
			entries["console."+name] = node
		}
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if !slices.Contains(ownKeys, name) {
			_, _ = fmt.Fprintf(digest, "%q", name)
			writeNode(digest, entries[name])
		}
	}
	return hex.EncodeToString(digest.Sum(nil))
}

// writeNode leaves out comments, quotes and layout.
func writeNode(to io.Writer, node *yaml.Node) {
	node = resolved(node)
	_, _ = fmt.Fprintf(to, "(%d%q", node.Kind, node.Value)
	for _, child := range node.Content {
		writeNode(to, child)
	}
	_, _ = io.WriteString(to, ")")
}

// ParseFile is Parse for the content of a file, which its errors name.
func ParseFile(path string, content []byte) (*Config, error) {
	cfg, err := Parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	cfg.File.Path = path
	return cfg, nil
}

// Load reads and parses a file.
func Load(path string) (*Config, error) {
	content, err := bounded.ReadFile(path, MaxFileSize)
	if err != nil {
		return nil, err
	}
	return ParseFile(path, content)
}

// storeKeys are all that it takes to find the records and to check them.
var storeKeys = []string{"state_dir", "store", "region", "audit_log", "host_key", "previous_host_keys", "revoked_keys"}

// topLevelKey matches the start of a line that begins an entry of the file.
var topLevelKey = regexp.MustCompile(`^(?:\x{feff})?["']?(\w+)["']?\s*:`)

// LoadForOperator is Load for the commands that must work while the file has a mistake. It then returns the
// mistake, and a configuration with only the keys that lead to the records.
func LoadForOperator(path string) (cfg *Config, mistake, _ error) {
	content, err := bounded.ReadFile(path, MaxFileSize)
	if err != nil {
		return nil, nil, err
	}
	if cfg, mistake = ParseFile(path, content); mistake == nil {
		return cfg, nil, nil
	}
	root, err := parseTree(content)
	if err != nil {
		// The mistake is in the YAML itself, so the other entries have to be cut out as text.
		root, err = parseTree(storeEntries(content))
	}
	if err != nil || root.Kind != yaml.MappingNode {
		return nil, nil, mistake
	}
	var kept []*yaml.Node
	for pair := range slices.Chunk(root.Content, 2) {
		if slices.Contains(storeKeys, pair[0].Value) {
			kept = append(kept, pair...)
		}
	}
	root.Content = kept
	partial := defaults()
	if decodeTree(root, &partial) != nil || partial.StateDir == "" {
		return nil, nil, mistake
	}
	partial.File = newFile(content)
	partial.File.Path = path
	return &partial, mistake, nil
}

func storeEntries(content []byte) (kept []byte) {
	keeps := false
	for line := range bytes.Lines(content) {
		if match := topLevelKey.FindSubmatch(line); match != nil {
			keeps = slices.Contains(storeKeys, string(match[1]))
		}
		if keeps {
			kept = append(kept, line...)
		}
	}
	return kept
}

// standIns are kept in the store in the place of the keys' values, which are secrets. The file stays valid with them.
var standIns = map[string]string{"external_id": "redacted", "webhook": "https://redacted.invalid"}

// WithoutSecrets returns the file as YAML with no secret, and with no comment, which could hold one.
func (f File) WithoutSecrets() (string, error) {
	root, err := parseTree(f.content)
	if err != nil {
		return "", errors.New("the configuration has no text")
	}
	redact(root)
	text, err := yaml.Marshal(root)
	return string(text), err
}

func redact(node *yaml.Node) {
	node.HeadComment, node.LineComment, node.FootComment = "", "", ""
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 1 && resolved(child).Kind == yaml.ScalarNode {
			if standIn := standIns[resolved(node.Content[i-1]).Value]; standIn != "" {
				resolved(child).SetString(standIn)
			}
		}
		redact(child)
	}
}
