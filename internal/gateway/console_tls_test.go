package gateway

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func writeCertificate(t *testing.T, dir, name string) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{name}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	write := func(file, kind string, content []byte) error {
		return os.WriteFile(filepath.Join(dir, file), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600)
	}
	must(t, errors.Join(err, keyErr, write("crt", "CERTIFICATE", certificate), write("key", "PRIVATE KEY", key)))
}

func TestTheConsoleEndsTLSAndTakesARenewedCertificate(t *testing.T) {
	dir := t.TempDir()
	writeCertificate(t, dir, "first.example.test")
	settings := baseRules + "region: us-east-1\n" + fmt.Sprintf(
		`console: {listen: ":443", url: "https://second.example.test", tls_certificate: %s/crt, tls_key: %[1]s/key}`, dir)
	run(t, settings, func(t *testing.T, f *fixture) {
		fetch := func(preamble string) (name, answer string) {
			socket, err := f.console.DialContext(t.Context(), "", "")
			must(t, err)
			conn := tls.Client(socket, &tls.Config{InsecureSkipVerify: true})
			defer func() { _ = conn.Close() }()
			_, _ = io.WriteString(socket, preamble)
			if _, err := io.WriteString(conn, "GET /link HTTP/1.0\r\n\r\n"); err != nil {
				return "", ""
			}
			content, _ := io.ReadAll(conn)
			return conn.ConnectionState().PeerCertificates[0].DNSNames[0], string(content)
		}
		name, answer := fetch("")
		equal(t, "at first", name, "first.example.test")
		contains(t, answer, "Strict-Transport-Security")
		warnings, err := Check(f.gateway.config.Load())
		must(t, err)
		contains(t, strings.Join(warnings, "\n"), "tls_certificate is not for the console's url")

		writeCertificate(t, dir, "second.example.test")
		f.reload(settings)
		must(t, os.WriteFile(filepath.Join(dir, "key"), []byte("half written"), 0o600))
		f.reload(settings + "\ntrusted_proxies: [127.0.0.1]")
		name, _ = fetch("")
		equal(t, "a proxy with no header", name, "")
		name, answer = fetch("PROXY TCP4 192.0.2.1 192.0.2.2 1 443\r\n")
		equal(t, "after the renewal", name, "second.example.test")
		contains(t, answer, "200 OK")
	})
}
