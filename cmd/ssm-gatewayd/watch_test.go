package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
)

func TestAChangeIsTakenOnceItHasSettled(t *testing.T) {
	const missing = "(missing)"
	onDisk := "old"
	w := watcher{read: func() ([]byte, error) {
		if onDisk == missing {
			return nil, fs.ErrNotExist
		}
		return []byte(onDisk), nil
	}}
	if _, err := w.load(); err != nil {
		t.Fatal(err)
	}
	for i, look := range []struct{ onDisk, want string }{
		{"old", ""}, {missing, ""}, {missing, missing}, {missing, ""}, {"ne", ""}, {"new", ""}, {"new", "new"}, {"new", ""},
		{"old", ""}, {"old", "old"},
	} {
		onDisk = look.onDisk
		got, ok := w.changed()
		if ok && w.loaded.err != nil {
			got = []byte(missing)
		}
		if string(got) != look.want || ok != (look.want != "") {
			t.Errorf("look %d: got %q, want %q", i, got, look.want)
		}
	}
}

func TestAFileThatOutgrowsItsLimitFailsOneReload(t *testing.T) {
	path := filepath.Join(t.TempDir(), "gateway.yaml")
	if err := os.WriteFile(path, []byte("{listen: ':22', state_dir: s, audit_log: '-'}"), 0o600); err != nil {
		t.Fatal(err)
	}
	s := newSource(configFile(path), zap.NewNop())
	if _, err := s.load(); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(path, config.MaxFileSize+1); err != nil {
		t.Fatal(err)
	}
	if looks := []bool{s.changed(), s.changed(), s.changed()}; !slices.Equal(looks, []bool{false, true, false}) {
		t.Errorf("got %v", looks)
	}
	if _, err := s.parse(); err == nil || err.Error() != path+" is over the size limit of 8 MiB" {
		t.Errorf("got %v", err)
	}
}

func TestARenewedCertificateIsAChange(t *testing.T) {
	dir := t.TempDir()
	write := func(name, content string) string {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	const format = "{listen: ':22', state_dir: %q, audit_log: '-', host_certificate: %q}"
	settings := fmt.Sprintf(format, dir, write("cert", "old"))
	s := newSource(configFile(write("gateway.yaml", settings)), zap.NewNop())
	if _, err := s.load(); err != nil {
		t.Fatal(err)
	}
	looks := []bool{s.changed()}
	write("cert", "new")
	looks = append(looks, s.changed(), s.changed(), s.changed())
	if !slices.Equal(looks, []bool{false, false, true, false}) {
		t.Errorf("got %v", looks)
	}
}
