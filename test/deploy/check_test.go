package deploy

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
)

// check returns what `ssm-gatewayd check` says of a configuration. A scratch folder stands in for each of mounts,
// with a host key and the two files of a Kubernetes TLS secret.
func check(t *testing.T, text string, mounts ...string) string {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	template := &x509.Certificate{DNSNames: []string{"gateway.example.com"}, NotAfter: time.Now().AddDate(1, 0, 0)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)

	dir := t.TempDir()
	for name, block := range map[string]*pem.Block{
		"host_key": {Type: "PRIVATE KEY", Bytes: key},
		"tls.key":  {Type: "PRIVATE KEY", Bytes: key},
		"tls.crt":  {Type: "CERTIFICATE", Bytes: certificate},
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600))
	}
	for _, mount := range mounts {
		text = strings.ReplaceAll(text, mount+"/", dir+"/")
	}
	text = strings.ReplaceAll(text, "/var/lib/ssm-gatewayd", t.TempDir())

	cmd := exec.CommandContext(t.Context(), filepath.Join(rig.BinDir(t), "ssm-gatewayd"),
		"check", "--config", write(t, dir, "gateway.yaml", text))
	cmd.Env = []string{"HOME=" + dir, "AWS_EC2_METADATA_DISABLED=true"}
	return output(t, cmd)
}
