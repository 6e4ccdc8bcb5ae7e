// Package signed signs the gateway's records with its host key, and checks them with public keys alone.
//
// A record is a JSON object. Its signature is its last field, in OpenSSH's format (PROTOCOL.sshsig). The signed
// message is the record's name, a newline, and the object without that field. So a record cannot be moved to
// another name, and a reader that knows nothing of signatures can still read it.
package signed

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// Namespace keeps these signatures from passing for any other that the host key makes.
const Namespace = "ssm-gatewayd"

const (
	magic    = "SSHSIG"
	hashName = "sha256"

	fieldStart = `,"signature":"`
	fieldEnd   = `"}`
)

// Keys sign and check records. They are safe for concurrent use.
type Keys struct {
	// Signer is nil where records are only read.
	Signer ssh.Signer
	// Trusted returns the keys whose signatures count, which a reload may change.
	Trusted func() []ssh.PublicKey
}

// An envelope is a signature, after the magic.
type envelope struct {
	Version   uint32
	PublicKey []byte
	Namespace string
	Reserved  string
	Hash      string
	Signature []byte
}

func newEnvelope(key ssh.PublicKey, signature *ssh.Signature) []byte {
	const version = 1
	return append([]byte(magic), ssh.Marshal(envelope{
		Version: version, PublicKey: key.Marshal(), Namespace: Namespace, Hash: hashName, Signature: ssh.Marshal(signature),
	})...)
}

// toSign returns the bytes that the key signs. The object lacks its closing brace.
func toSign(name string, object []byte) []byte {
	digest := sha256.New()
	digest.Write([]byte(name + "\n"))
	digest.Write(object)
	digest.Write([]byte("}"))
	return append([]byte(magic), ssh.Marshal(struct {
		Namespace, Reserved, Hash string
		Digest                    []byte
	}{Namespace: Namespace, Hash: hashName, Digest: digest.Sum(nil)})...)
}

// Sign adds a signature to a JSON object that has at least one field.
func (k Keys) Sign(name string, object []byte) ([]byte, error) {
	object = bytes.TrimSuffix(bytes.TrimSpace(object), []byte("}"))
	signature, err := k.sign(toSign(name, object))
	if err != nil {
		return nil, fmt.Errorf("cannot sign %s: %w", name, err)
	}
	encoded := base64.StdEncoding.EncodeToString(newEnvelope(k.Signer.PublicKey(), signature))
	return slices.Concat(object, []byte(fieldStart+encoded+fieldEnd)), nil
}

func (k Keys) sign(data []byte) (*ssh.Signature, error) {
	if k.Signer == nil {
		return nil, errors.New("there is no host key")
	}
	if rsa, ok := k.Signer.(ssh.AlgorithmSigner); ok && rsa.PublicKey().Type() == ssh.KeyAlgoRSA {
		return rsa.SignWithAlgorithm(rand.Reader, data, ssh.KeyAlgoRSASHA512)
	}
	return k.Signer.Sign(rand.Reader, data)
}

// A Fault says why a record is not to be believed.
type Fault struct {
	Name    string
	Problem string // follows the name
}

func (f Fault) Error() string { return f.Name + " " + f.Problem }

// IsFault reports whether a record was read and found wrong, as opposed to a failure to read it.
func IsFault(err error) bool { return errors.As(err, new(Fault)) }

// ErrUnsigned is the error of [Keys.Check] for a record with no signature.
var ErrUnsigned = errors.New("it has no signature")

// ErrNoKeys is the error for a signed record where there is no key to check it with.
var ErrNoKeys = &hint.Error{
	Problem: "the gateway's records are signed, and its public key is not here to check them with",
	Hint:    "Give --public-key FILE, or put the key beside host_key with .pub added to its name.",
}

// Check returns nil only if a trusted key signed this very content under this name.
func (k Keys) Check(name string, content []byte) error {
	at := bytes.LastIndex(content, []byte(fieldStart))
	if at < 0 {
		return ErrUnsigned
	}
	trusted := k.Trusted()
	if len(trusted) == 0 {
		return ErrNoKeys
	}
	edited := Fault{name, "does not match its signature: it was edited, moved or cut short"}
	encoded, ends := bytes.CutSuffix(content[at+len(fieldStart):], []byte(fieldEnd))
	key, signature, ok := parseEnvelope(string(encoded))
	if !ends || !ok {
		return edited
	}
	if !slices.ContainsFunc(trusted, func(k ssh.PublicKey) bool { return bytes.Equal(k.Marshal(), key.Marshal()) }) {
		const format = "is signed by %s, which is neither the host key nor in previous_host_keys"
		return Fault{name, fmt.Sprintf(format, ssh.FingerprintSHA256(key))}
	}
	if signature.Format == ssh.KeyAlgoRSA || key.Verify(toSign(name, content[:at]), signature) != nil {
		return edited
	}
	return nil
}

// parseEnvelope accepts only the very text that Sign writes for a key and a signature.
func parseEnvelope(encoded string) (_ ssh.PublicKey, _ *ssh.Signature, ok bool) {
	blob, _ := base64.StdEncoding.DecodeString(encoded)
	var parsed envelope
	var signature ssh.Signature
	if ssh.Unmarshal(bytes.TrimPrefix(blob, []byte(magic)), &parsed) != nil ||
		ssh.Unmarshal(parsed.Signature, &signature) != nil || len(signature.Rest) > 0 {
		return nil, nil, false
	}
	key, err := ssh.ParsePublicKey(parsed.PublicKey)
	return key, &signature, err == nil && base64.StdEncoding.EncodeToString(newEnvelope(key, &signature)) == encoded
}
