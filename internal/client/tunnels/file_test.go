package tunnels

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
)

func write(t *testing.T, path, content string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTheFileHoweverItIsSaved(t *testing.T) {
	const clean = `tunnels:
  web: &dev {target: web-01, profile: 012345, region: eu-west-1, port: 8080, to: 80}
  db: {<<: *dev, port: "5432", to: "rds:orders", db_user: app, via: ssh}
  vpc: {target: any.bastion.prod.ssm, port: 0, proxy: true}
`
	dev := entry{name: "web", line: 2, target: "web-01", profile: "012345", region: "eu-west-1"}
	want := []entry{dev, dev, {name: "vpc", line: 4, target: "any.bastion.prod.ssm", overSSH: true}}
	want[0].spec = forward.Spec{Bind: "localhost", LocalPort: 8080, Port: 80}
	want[1].name, want[1].line, want[1].dbUser, want[1].overSSH = "db", 3, "app", true
	want[1].spec = forward.Spec{Bind: "localhost", LocalPort: 5432, Host: "rds:orders", Database: "orders"}
	want[2].spec = forward.Spec{Bind: "localhost", Proxy: true}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, saved := range []string{
		clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), wide, clean + "version: 1\n---\n",
	} {
		if got, err := readFile(write(t, filepath.Join(t.TempDir(), fileName), saved)); !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v, %v", saved, got, err)
		}
	}
}

func TestAMistakeHasItsLine(t *testing.T) {
	for second, want := range map[string]string{
		"b: {target: x, port: 2, to: 80, bind: 0.0.0.0}":   `line 3: b has the unknown key "bind"`,
		"b: {target: x, port: 2, to: 80, command: rm}":     `line 3: b has the unknown key "command"`,
		"b: {target: x, port: 1, to: 80}":                  "line 3: b has port 1, as does a on line 2",
		"a: {target: x, port: 2, to: 80}":                  `line 3: mapping key "a" already defined at line 2`,
		"A: {target: x, port: 2, to: 80}":                  "line 3: the names a and A are too alike",
		"../b: {target: x, port: 2, to: 80}":               "line 3: the name",
		"b: {target: x, port: '*:2', to: 80}":              "line 3: port of b must be",
		"b: {target: x, port: 010, to: 80}":                "line 3: port of b must be",
		"b: {target: x, port: 65536, to: 80}":              "line 3: port of b must be",
		"b: {target: x, port: [2], to: 80}":                "line 3: port of b must be",
		"b: {target: x, to: 80}":                           "line 3: b needs port",
		"b: {port: 2, to: 80}":                             "line 3: b needs target",
		"b: {target: x, port: 2}":                          "line 3: b needs to",
		"b: {target: x, port: 2, to: '80:host:22'}":        "line 3: to of b must be",
		"b: {target: x, port: 2, to: 80, profile: }":       "line 3: profile of b must be",
		"b: {target: x, port: 2, to: 80, proxy: true}":     "line 3: to of b must be left out",
		"b: {target: x, port: 2, proxy: yes}":              "line 3: proxy of b must be true or false",
		"b: {target: x, port: 2, proxy: true, via: ssm}":   "line 3: via of b must be",
		"b: {target: x, port: 2, to: 80, db_user: app}":    "line 3: db_user of b must be",
		`b: {target: "x\e[2J", port: 2, to: 80}`:           "line 3: target of b must be",
		"b: 80":                                            "line 3: b must be keys",
		"\nversion: 2":                                     "line 4: this ssm-proxy reads only version 1",
		"\n---\ntunnels: {b: {target: x, port: 2, to: 8}}": "line 4: there is a second document",
		"# " + strings.Repeat("x", maxFileSize):            "over the size limit",
	} {
		path := write(t, filepath.Join(t.TempDir(), fileName), "tunnels:\n  a: {target: x, port: 1, to: 80}\n  "+second)
		if _, err := readFile(path); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.60s: got %v", second, err)
		}
	}
}

func TestTheNearestFileCountsUnlessItIsAStrangers(t *testing.T) {
	top, _ := filepath.EvalSymlinks(t.TempDir())
	write(t, filepath.Join(top, fileName), "")
	nearest := write(t, filepath.Join(top, "project", fileName), "")
	t.Chdir(filepath.Dir(write(t, filepath.Join(top, "project/src/file"), "")))
	if got, err := locate(""); got != nearest || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	// Only root can give a file away, and to any other user root's files are a stranger's.
	if os.Chown(nearest, 12345, -1) != nil {
		if err := errors.Join(os.Remove(nearest), os.Symlink("/etc/passwd", nearest)); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := locate(""); !strings.Contains(fmt.Sprint(err), "belongs to another user") {
		t.Errorf("got %v", err)
	}
	if _, err := locate(nearest); err != nil {
		t.Errorf("when it is named: %v", err)
	}
}
