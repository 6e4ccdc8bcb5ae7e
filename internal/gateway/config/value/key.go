package value

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/ssh"
)

// Key is one public key, with any comment.
type Key struct{ ssh.PublicKey }

// UnmarshalYAML implements [yaml.Unmarshaler]. Its errors do not quote the text,
// which could be a private key pasted by mistake.
func (k *Key) UnmarshalYAML(node *yaml.Node) error {
	text := fromRFC4716(strings.TrimSpace(node.Value))
	key, comment, options, _, err := ssh.ParseAuthorizedKey([]byte(text))
	var problem string
	_, isCertificate := key.(*ssh.Certificate)
	switch {
	case err != nil:
		problem = "expected a public key, such as \"ssh-ed25519 AAAA…\""
	case strings.ContainsAny(text, "\r\n") || strings.Contains(comment, " AAAA"):
		problem = "expected one key; make each an item of the list"
	case len(options) > 0:
		problem = "a key's options would not be enforced; remove them, or use a certificate"
	case isCertificate:
		problem = "expected a key, not a certificate"
	default:
		k.PublicKey = key
		return nil
	}
	return fmt.Errorf("line %d: %s", node.Line, problem)
}

// rfc4716 matches the form in which PuTTY saves a public key, even after YAML has joined its lines. The
// key is the last run of base64 words that starts with a short length, as a key's type does.
var rfc4716 = regexp.MustCompile(
	`(?s)^---- BEGIN SSH2 PUBLIC KEY ----(.*?)\s(AAAA[A-Za-z0-9+/=\s]+)---- END SSH2 PUBLIC KEY ----$`)

// fromRFC4716 returns such a key as a line of authorized_keys, and any other text as it is.
func fromRFC4716(text string) string {
	parts := rfc4716.FindStringSubmatch(text)
	if parts == nil || strings.Contains(parts[1], "---- END") {
		return text
	}
	encoded := strings.Join(strings.Fields(parts[2]), "")
	blob, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return text
	}
	key, err := ssh.ParsePublicKey(blob)
	if err != nil {
		return text
	}
	return key.Type() + " " + encoded
}

// UserCA signs users' certificates.
type UserCA struct {
	// Key is the key, if the entry is a mapping.
	Key Key `yaml:"key"`
	// GroupsFromPrincipals makes a certificate's first principal the user, listed or not, and the others groups. The CA
	// must always put the person first.
	GroupsFromPrincipals bool `yaml:"groups_from_principals"`
}

// UnmarshalYAML implements [yaml.Unmarshaler]. A CA is a key alone, or a mapping.
func (ca *UserCA) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode {
		return ca.Key.UnmarshalYAML(node)
	}
	// A node's Decode accepts unknown keys, whatever the file's decoder was told.
	for i := 0; i < len(node.Content); i += 2 {
		name := node.Content[i]
		if name.Value != "key" && name.Value != "groups_from_principals" {
			return fmt.Errorf("line %d: unknown key %.40q", name.Line, name.Value)
		}
	}
	type fields UserCA
	if err := node.Decode((*fields)(ca)); err != nil {
		return err
	}
	if ca.Key.PublicKey == nil {
		return fmt.Errorf("line %d: the CA needs a key", node.Line)
	}
	return nil
}
