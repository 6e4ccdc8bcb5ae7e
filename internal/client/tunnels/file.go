package tunnels

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/client/forwarding"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
)

const (
	fileName    = "ssm-proxy.yaml"
	maxFileSize = 64 << 10
	maxTunnels  = 200
)

var errNoFile = &hint.Error{
	Problem: "there is no " + fileName + " in this folder or above it",
	Hint:    "`ssm-proxy up --help` shows one. -f names another file.",
}

// locate returns the real path of the given file, which need not exist, or else of the nearest one.
func locate(given string) (string, error) {
	path, err := filepath.Abs(cmp.Or(given, fileName))
	for isAbove := false; err == nil && given == ""; isAbove = true {
		if _, err = os.Lstat(path); err == nil {
			err = checkFound(path, isAbove)
			break
		}
		dir := filepath.Dir(path)
		if errors.Is(err, fs.ErrNotExist) {
			path, err = filepath.Join(filepath.Dir(dir), fileName), nil
			if filepath.Dir(dir) == dir {
				err = errNoFile
			}
		}
	}
	if dir, linkErr := filepath.EvalSymlinks(filepath.Dir(path)); linkErr == nil {
		path = filepath.Join(dir, filepath.Base(path))
	}
	return path, err
}

// checkFound refuses a file that someone else may have left in a shared folder, such as /tmp.
func checkFound(path string, isAbove bool) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", path)
	case isAbove && statedir.BelongsToAnother(path):
		return &hint.Error{Problem: path + " belongs to another user", Hint: "If you trust it, name it with -f."}
	}
	return nil
}

// FileKeys are the keys of the file. The comments here and in [TunnelKeys] are the text of docs/reference.md.
type FileKeys struct {
	// Tunnels maps up to 200 names to the keys below.
	Tunnels map[string]TunnelKeys `yaml:"tunnels"`
	// Version is the format's version, which can only be 1.
	Version string `yaml:"version"`
}

// TunnelKeys are one tunnel as it is written. The file comes from a repository, so nothing here can name
// a command, an address to bind, an endpoint, a CA or a credential.
type TunnelKeys struct {
	// Target is the machine to go through, with `USER@` if over SSH. Required.
	Target string `yaml:"target"`
	// Port is the port on your loopback, or 0 for any. Required.
	Port string `yaml:"port"`
	// To is `PORT` on the target, `HOST:PORT` behind it, `rds:NAME` or `eks:NAME`.
	To string `yaml:"to"`
	// Proxy is `true` for a proxy, in place of `to`.
	Proxy string `yaml:"proxy"`
	// Via is `ssh` to go over SSH, as a proxy does, and otherwise `ssm`.
	Via string `yaml:"via"`
	// Profile and Region are as the flags.
	Profile string `yaml:"profile"`
	Region  string `yaml:"region"`
	// DBUser is the user of a command's database token.
	DBUser string `yaml:"db_user"`
}

func keysOf[T any]() (keys []string) {
	for field := range reflect.TypeFor[T]().Fields() {
		keys = append(keys, field.Tag.Get("yaml"))
	}
	return keys
}

// An entry is one tunnel of the file, once it has been checked.
type entry struct {
	name string
	line int

	target, profile, region string
	spec                    forward.Spec
	overSSH                 bool
	dbUser                  string
}

// A lineError is a mistake at one place in the file.
type lineError struct {
	line    int
	problem string
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %s", e.line, e.problem) }

func errorAt(node yaml.Node, format string, values ...any) error {
	return &lineError{node.Line, fmt.Sprintf(format, values...)}
}

// readFile returns the tunnels in the file's order.
func readFile(path string) ([]entry, error) {
	content, err := bounded.ReadText(path, maxFileSize)
	if err != nil {
		return nil, &hint.Error{Problem: err.Error(), Hint: "-f names the file of tunnels.", Err: err}
	}
	entries, err := parse(content)
	if err != nil {
		problem := strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: ")), " ")
		return nil, &hint.Error{
			Problem: path + ": " + safetext.Printable(strings.TrimPrefix(problem, "unmarshal errors: ")),
			Hint:    "`ssm-proxy up --help` shows the file's form.",
		}
	}
	return entries, nil
}

func parse(content []byte) (entries []entry, _ error) {
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	var document, second yaml.Node
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, errors.New("it is empty")
	} else if err != nil {
		return nil, err
	}
	if err := decoder.Decode(&second); err == nil && second.Content[0].Tag != "!!null" {
		return nil, errorAt(second, "there is a second document")
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	top, err := mapping(*document.Content[0], "the file", keysOf[FileKeys]()...)
	if err != nil {
		return nil, err
	}
	if version, given := top["version"]; given && version.Value != "1" {
		return nil, errorAt(version, "this ssm-proxy reads only version 1")
	}
	named, given := top["tunnels"]
	if !given {
		return nil, errors.New("it has no key tunnels")
	}
	tunnels, err := mapping(named, "tunnels")
	if err != nil {
		return nil, err
	}
	if len(tunnels) == 0 || len(tunnels) > maxTunnels {
		return nil, errorAt(named, "there must be from 1 to %d tunnels", maxTunnels)
	}
	for _, name := range inOrder(tunnels) {
		next, err := parseEntry(name, tunnels[name])
		if err == nil {
			err = next.checkAgainst(entries)
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, next)
	}
	return entries, nil
}

func inOrder(nodes map[string]yaml.Node) []string {
	return slices.SortedFunc(maps.Keys(nodes), func(a, b string) int {
		return cmp.Or(nodes[a].Line-nodes[b].Line, nodes[a].Column-nodes[b].Column, strings.Compare(a, b))
	})
}

// mapping allows any keys if none are listed.
func mapping(node yaml.Node, what string, keys ...string) (values map[string]yaml.Node, _ error) {
	if cmp.Or(node.Alias, &node).Kind != yaml.MappingNode {
		return nil, errorAt(node, "%s must be keys with their values", what)
	}
	if err := node.Decode(&values); err != nil {
		return nil, err
	}
	for _, key := range inOrder(values) {
		if len(keys) > 0 && !slices.Contains(keys, key) {
			return nil, errorAt(values[key], "%s has the unknown key %q; it takes %s", what, key, strings.Join(keys, ", "))
		}
	}
	return values, nil
}

var validName = regexp.MustCompile(`^[A-Za-z][\w-]{0,62}$`)

func parseEntry(name string, node yaml.Node) (e entry, err error) {
	if !validName.MatchString(name) {
		return e, errorAt(node, "the name %q must be a letter, and then up to 62 letters, digits, _ and -", name)
	}
	fields, err := mapping(node, name, keysOf[TunnelKeys]()...)
	if err != nil {
		return e, err
	}
	for _, key := range inOrder(fields) {
		field := fields[key]
		value := cmp.Or(field.Alias, &field)
		isText := value.Kind == yaml.ScalarNode && slices.Contains([]string{"!!str", "!!int", "!!bool"}, value.ShortTag())
		if !isText || strings.TrimSpace(value.Value) == "" || safetext.Printable(value.Value) != value.Value {
			return e, errorAt(field, "%s of %s must be one word or number", key, name)
		}
	}
	var text TunnelKeys
	if err := node.Decode(&text); err != nil {
		return e, err
	}
	wrong := func(key, expected string) (entry, error) {
		if _, given := fields[key]; !given {
			return e, errorAt(node, "%s needs %s: %s", name, key, expected)
		}
		return e, errorAt(fields[key], "%s of %s must be %s", key, name, expected)
	}

	e = entry{name: name, line: node.Line, target: text.Target, profile: text.Profile, region: text.Region}
	isProxy := strings.EqualFold(text.Proxy, "true")
	e.dbUser, e.overSSH = text.DBUser, isProxy || text.Via == "ssh"
	port, portErr := strconv.ParseUint(text.Port, 10, 16)
	e.spec, err = forward.ParseSpec(fmt.Sprintf("%d:%s", port, text.To))
	switch {
	case e.target == "":
		return wrong("target", "the machine to go through")
	case portErr != nil || strconv.Itoa(int(port)) != text.Port:
		return wrong("port", "a local port up to 65535, or 0 for any")
	case !isProxy && !strings.EqualFold(cmp.Or(text.Proxy, "false"), "false"):
		return wrong("proxy", "true or false")
	case isProxy && text.To != "":
		return wrong("to", "left out of a proxy")
	case isProxy:
		e.spec = forward.Spec{Bind: "localhost", LocalPort: int(port), Proxy: true}
	case err != nil || e.spec.Bind != "localhost":
		return wrong("to", "PORT, HOST:PORT, rds:NAME or eks:NAME, unless proxy is true")
	}
	switch {
	case text.Via != "" && text.Via != "ssh" && (text.Via != "ssm" || isProxy):
		return wrong("via", "ssh, or ssm if it is no proxy")
	case e.dbUser != "" && e.spec.Database == "":
		return wrong("db_user", "left out unless it leads to rds:NAME")
	}
	return e, nil
}

func (e entry) checkAgainst(earlier []entry) error {
	for _, other := range earlier {
		switch port := e.spec.LocalPort; {
		case port != 0 && port == other.spec.LocalPort:
			return &lineError{e.line, fmt.Sprintf("%s has port %d, as does %s on line %d", e.name, port, other.name, other.line)}
		case forwarding.PortVariable(e.name) == forwarding.PortVariable(other.name):
			return &lineError{e.line, fmt.Sprintf("the names %s and %s are too alike", other.name, e.name)}
		}
	}
	return nil
}

// choose returns the named entries in that order, or all if there are no names.
func choose(entries []entry, names []string, path string) (chosen []entry, _ error) {
	if len(names) == 0 {
		return entries, nil
	}
	for n, name := range names {
		at := slices.IndexFunc(entries, func(e entry) bool { return e.name == name })
		if at < 0 {
			return nil, errUnknown(name, entries, path)
		}
		if !slices.Contains(names[:n], name) {
			chosen = append(chosen, entries[at])
		}
	}
	return chosen, nil
}

func errUnknown(name string, entries []entry, path string) error {
	return &hint.Error{
		Problem: fmt.Sprintf("%s has no tunnel %q", path, name),
		Hint:    hint.DidYouMean(hint.Nearest(name, namesOf(entries))) + "`ssm-proxy status` lists them.",
	}
}

// Names returns the tunnels of a file, or of the nearest if it is empty, for completion.
func Names(file string) []string {
	path, err := locate(file)
	if err != nil {
		return nil
	}
	entries, _ := readFile(path)
	return namesOf(entries)
}

func namesOf(entries []entry) (names []string) {
	for _, e := range entries {
		names = append(names, e.name)
	}
	return names
}
