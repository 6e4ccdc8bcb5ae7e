package keys

import (
	"encoding/base64"
	"errors"
	"strings"

	"golang.org/x/crypto/ssh"
)

const (
	rfc4716Begin = "---- BEGIN SSH2 PUBLIC KEY ----"
	rfc4716End   = "---- END SSH2 PUBLIC KEY ----"
)

// parseRFC4716 reads the public keys that PuTTY and `ssh-keygen -e` export.
func parseRFC4716(content string) (ssh.PublicKey, error) {
	_, rest, begins := strings.Cut(content, rfc4716Begin)
	body, _, ends := strings.Cut(rest, rfc4716End)
	if !begins || !ends {
		return nil, errors.New("not in the form of RFC 4716")
	}
	var encoded strings.Builder
	continues := false
	for _, line := range strings.FieldsFunc(body, func(r rune) bool { return r == '\r' || r == '\n' }) {
		// A header has a colon, and a backslash carries it on to the next line.
		if continues || strings.Contains(line, ":") {
			continues = strings.HasSuffix(line, `\`)
		} else {
			encoded.WriteString(strings.TrimSpace(line))
		}
	}
	wire, err := base64.StdEncoding.DecodeString(encoded.String())
	if err != nil {
		return nil, err
	}
	return ssh.ParsePublicKey(wire)
}
