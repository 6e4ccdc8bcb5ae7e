package awsconfig

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"
)

// addServers starts what the set-ups' variables point to, besides the sandbox.
func (w *world) addServers() {
	w.serve("astray", http.NotFoundHandler(), nil)
	w.serve("metadata", w.metadata(0), nil)
	w.serve("slow metadata", w.metadata(600*time.Millisecond), nil) // The SDK waits for 500.
	w.write("sesame", "open sesame")
	w.write("ec2-keys", "AWSAccessKeyId={ann.id}\nAWSSecretKey = {ann.secret}\n")

	other, err := os.ReadFile(w.CAFile())
	must(w.t, err)
	authority := w.inspect("inspector", false)
	w.write("inspector.pem", authority)
	w.write("notepad.pem", "\ufeff"+strings.ReplaceAll(authority+string(other), "\n", "\r\n"))
	w.write("trusted.pem", string(other)+strings.ReplaceAll(authority, "CERTIFICATE", "TRUSTED CERTIFICATE"))
	w.write("negative.pem", string(other)+w.inspect("negative", true))
	spare := pkix.Extension{Id: asn1.ObjectIdentifier{2, 999, 1}, Value: asn1.NullBytes}
	w.write("sloppy.pem", string(other)+w.inspect("sloppy", false, spare, spare))
}

func (w *world) serve(name string, handler http.Handler, certificate *tls.Certificate) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if certificate == nil {
		server.Start()
	} else {
		server.TLS = &tls.Config{Certificates: []tls.Certificate{*certificate}}
		server.StartTLS()
	}
	w.t.Cleanup(server.Close)
	w.marks = append(w.marks, "{"+name+"}", server.URL)
}

// metadata is an instance's service, which takes a while to find the role's credentials.
func (w *world) metadata(delay time.Duration) http.Handler {
	credentials := w.expand(`{"Code":"Success","AccessKeyId":"{temp.id}","SecretAccessKey":"{temp.secret}",` +
		`"Token":"{temp.token}","Expiration":"2099-01-01T00:00:00Z"}`)
	return http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		out.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "60")
		reply := "web"
		switch path.Base(in.URL.Path) {
		case "availability-zone":
			reply = "eu-west-1a"
		case "web":
			time.Sleep(delay)
			reply = credentials
		}
		_, _ = io.WriteString(out, reply)
	})
}

// inspect puts a TLS server before the sandbox, and returns its new authority as PEM.
func (w *world) inspect(name string, negativeSerials bool, authorityExtensions ...pkix.Extension) string {
	_, key, err := ed25519.GenerateKey(rand.Reader)
	must(w.t, err)
	authority := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		ExtraExtensions: authorityExtensions,
	}
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: "aws"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	var signed [][]byte
	for i, template := range []*x509.Certificate{authority, leaf} {
		template.SerialNumber = big.NewInt(0x1122334455 + int64(i))
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, template, authority, key.Public(), key)
		must(w.t, err)
		if negativeSerials {
			der = negateSerial(w.t, der, template.SerialNumber, key)
		}
		signed = append(signed, der)
	}
	behind, err := url.Parse(w.URL())
	must(w.t, err)
	certificate := &tls.Certificate{Certificate: signed[1:], PrivateKey: key}
	w.serve(name, httputil.NewSingleHostReverseProxy(behind), certificate)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed[0]}))
}

// negateSerial edits a certificate, since Go makes none with a negative serial number.
func negateSerial(t *testing.T, der []byte, serial *big.Int, key ed25519.PrivateKey) []byte {
	der[bytes.Index(der, serial.Bytes())] |= 0x80
	var parts struct{ Signed asn1.RawValue }
	_, err := asn1.Unmarshal(der, &parts)
	must(t, err)
	return slices.Concat(der[:len(der)-ed25519.SignatureSize], ed25519.Sign(key, parts.Signed.FullBytes))
}
