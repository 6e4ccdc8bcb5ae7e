package netdial

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// maxBundleSize is some seventy times the size of all public authorities together.
const maxBundleSize = 16 << 20

// A Bundle is a file of the authorities to trust. The zero Bundle stands for the system's.
type Bundle struct {
	Path    string
	Setting string // what names the file, for messages
}

// trust is the authorities in effect.
type trust struct {
	roots *x509.CertPool // nil for the system's
	// origin names the settings that chose them, if any did.
	origin string
	// skipped is why an entry of the bundle, which may be the one that is needed, could not be used.
	skipped error
}

func (b Bundle) load() (trust, error) {
	if b.Path == "" {
		return systemTrust()
	}
	content, err := bounded.ReadFile(b.Path, maxBundleSize)
	if err != nil {
		return trust{}, unusableBundle(b.Setting, err)
	}
	t := trust{roots: x509.NewCertPool(), origin: fmt.Sprintf("%s, which %s names", b.Path, b.Setting)}
	// Files from Notepad start with a byte-order mark, which would hide the certificate after it.
	content = bytes.ReplaceAll(content, []byte("\ufeff"), nil)
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if err := t.add(block); err != nil {
			t.skipped = err
		}
	}
	if t.roots.Equal(x509.NewCertPool()) {
		return trust{}, unusableBundle(b.Setting, t.withSkipped(fmt.Errorf("%s holds no PEM certificate", b.Path)))
	}
	return t, nil
}

func (t trust) add(block *pem.Block) error {
	switch block.Type {
	case "TRUSTED CERTIFICATE":
		// Such an entry may also say that its certificate is not to be trusted.
		return errors.New("it is a TRUSTED CERTIFICATE, which `openssl x509` converts to a plain one")
	case "CERTIFICATE":
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return err
		}
		t.roots.AddCert(certificate)
	}
	return nil
}

// systemTrust checks the sizes of what Go's own variables name, since Go reads those files with no limit.
func systemTrust() (trust, error) {
	var t trust
	for _, variable := range []string{"SSL_CERT_FILE", "SSL_CERT_DIR"} {
		setting := os.Getenv(variable)
		if setting == "" {
			continue
		}
		t.origin = "the system's authorities, as SSL_CERT_FILE or SSL_CERT_DIR gives them"
		paths := []string{setting}
		for _, folder := range filepath.SplitList(setting) {
			entries, _ := os.ReadDir(folder)
			for _, entry := range entries {
				paths = append(paths, filepath.Join(folder, entry.Name()))
			}
		}
		for _, path := range paths {
			info, err := os.Stat(path)
			if err != nil || info.Size() <= maxBundleSize && info.Mode()&fs.ModeDevice == 0 {
				continue
			}
			if _, err := bounded.ReadFile(path, maxBundleSize); errors.Is(err, bounded.ErrTooLarge) {
				return trust{}, unusableBundle(variable, err)
			}
		}
	}
	return t, nil
}

func unusableBundle(setting string, err error) error {
	return &hint.Error{
		Problem: fmt.Sprintf("cannot use the CA bundle that %s names: %v", setting, err),
		Hint:    "Name a PEM file of CA certificates there, or remove the setting.",
	}
}

func (t trust) withSkipped(err error) error {
	if t.skipped == nil {
		return err
	}
	return fmt.Errorf("%w; an entry of that file was left out: %w", err, t.skipped)
}

// explain adds the source of the trusted CAs to a verification error.
func (t trust) explain(host string, err error) error {
	if t.origin == "" {
		return err
	}
	return &hint.Error{
		Problem: t.withSkipped(fmt.Errorf("cannot verify %s against %s: %w", host, t.origin, err)).Error(),
		Hint: "Name a PEM file with the server's CA in AWS_CA_BUNDLE or the profile's ca_bundle, " +
			"or remove that setting.",
		Err: err,
	}
}
