package signed_test

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed/signedtest"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

const object = `{"version":1,"user":"ann"}`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSSHKeygenVerifiesASignatureOfEachType(t *testing.T) {
	keygen := tools.Need(t, "ssh-keygen")
	_, edwards, _ := ed25519.GenerateKey(nil)
	curve, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	modulus, _ := rsa.GenerateKey(rand.Reader, 2048)
	for _, key := range []crypto.Signer{edwards, curve, modulus} {
		signer, err := ssh.NewSignerFromSigner(key)
		must(t, err)
		keys := signed.Keys{Signer: signer, Trusted: func() []ssh.PublicKey { return []ssh.PublicKey{signer.PublicKey()} }}
		content, err := keys.Sign("pins/a.json", []byte(object))
		must(t, err)
		must(t, keys.Check("pins/a.json", content))

		var record struct{ Signature string }
		must(t, json.Unmarshal(content, &record))
		dir := t.TempDir()
		armoured := "-----BEGIN SSH SIGNATURE-----\n" + record.Signature + "\n-----END SSH SIGNATURE-----\n"
		must(t, os.WriteFile(filepath.Join(dir, "signature"), []byte(armoured), 0o600))
		signers := append([]byte("gw "), ssh.MarshalAuthorizedKey(signer.PublicKey())...)
		must(t, os.WriteFile(filepath.Join(dir, "signers"), signers, 0o600))
		for name, want := range map[string]bool{"pins/a.json": true, "pins/b.json": false} {
			verify := exec.Command(keygen, "-Y", "verify", "-f", "signers", "-I", "gw",
				"-n", signed.Namespace, "-s", "signature")
			verify.Dir, verify.Stdin = dir, strings.NewReader(name+"\n"+object)
			if output, err := verify.CombinedOutput(); (err == nil) != want {
				t.Errorf("%s as %s: %v: %s", signer.PublicKey().Type(), name, err, output)
			}
		}
	}
}

func TestNoOtherContentNameOrKeyPasses(t *testing.T) {
	keys := signedtest.Keys(0)
	content, err := keys.Sign("a", []byte(object))
	must(t, err)
	for at := range content {
		edited := slices.Clone(content)
		edited[at] ^= 1 << (at % 7)
		if keys.Check("a", edited) == nil || keys.Check("a", content[:at]) == nil {
			t.Errorf("a change at byte %d passes", at)
		}
	}
	extended := slices.Concat(bytes.TrimSuffix(content, []byte("}")), []byte(`,"user":"root"}`))
	for what, err := range map[string]error{
		"a field after it": keys.Check("a", extended),
		"another name":     keys.Check("b", content),
		"another key":      signedtest.Keys(1).Check("a", content),
	} {
		if !signed.IsFault(err) {
			t.Errorf("%s: got %v", what, err)
		}
	}
}
