package plan

import (
	"fmt"
	"io/fs"
	"path"
	"strings"
	"testing"
)

// tree is a file system in memory: absolute paths, to "" for a file, "/" for a folder, or a link's target.
type tree map[string]string

// treeOf reads names such as d/, d/f and link->d/f.
func treeOf(description string) tree {
	t := tree{"/": "/"}
	for word := range strings.FieldsSeq(description) {
		name, target, _ := strings.Cut(word, "->")
		if strings.HasSuffix(name, "/") {
			target = "/"
		}
		t[path.Clean("/"+name)] = target
		for above := path.Dir(path.Clean("/" + name)); above != "/"; above = path.Dir(above) {
			t[above] = "/"
		}
	}
	return t
}

func (t tree) resolve(name string, followLast bool, depth int) (string, error) {
	at := "/"
	parts := strings.Split(name, "/")
	for i, part := range parts {
		if t[at] != "/" || depth > maxLinks {
			return "", fs.ErrNotExist
		}
		folder := at
		at = path.Join(at, part)
		target, exists := t[at]
		if !exists {
			return "", fs.ErrNotExist
		}
		if target != "" && target != "/" && (followLast || i < len(parts)-1) {
			var err error
			if at, err = t.resolve(folder+"/"+target, true, depth+1); err != nil {
				return "", err
			}
		}
	}
	return at, nil
}

func (t tree) describe(name string, follow bool) (Info, error) {
	at, err := t.resolve(name, follow, 0)
	switch t[at] {
	case "":
		return Info{}, err
	case "/":
		return Info{Mode: fs.ModeDir}, err
	}
	return Info{Mode: fs.ModeSymlink}, err
}

func (t tree) Stat(name string) (Info, error)       { return t.describe(name, true) }
func (t tree) Lstat(name string) (Info, error)      { return t.describe(name, false) }
func (t tree) RealPath(name string) (string, error) { return t.resolve(name, true, 0) }

func (t tree) ReadLink(name string) (string, error) {
	at, err := t.resolve(name, false, 0)
	return t[at], err
}

func (t tree) List(name string) (entries []Entry, err error) {
	folder, err := t.resolve(name, true, 0)
	for entry := range t {
		if entry != "/" && path.Dir(entry) == folder {
			info, _ := t.Lstat(entry)
			entries = append(entries, Entry{path.Base(entry), info})
		}
	}
	return entries, err
}

func TestMake(t *testing.T) {
	for _, test := range []struct{ source, destination, command, want string }{
		{"f", "", "f g", "f>/g"},
		{"f", "d/", "f d", "f>/d/f"},
		{"f", "", "f new/", "not a folder"},
		{"f g", "", "f g new", "not a folder"},
		{"f", "", "f absent/f", "not exist"},
		{"f", "d/", "f f d", "f>/d/f"},
		{"a/f b/f", "d/", "a/f b/f d", "a/f>/d/f b/f!"},
		{"d/f", "", "d x", "d!"},
		{"d/f", "", "-r d new/", "d>/new d/f>/new/f"},
		{"d/f", "x/", "-r d/ x", "d/>/x/d d//f>/x/d/f"},
		{"d/f", "x/", "-r d/. x", "d/.>/x d/./f>/x/f"},
		{"d/f", "x/d", "-r d x", "d!"},
		{"a/s/f b/s/g", "x/", "-r a/s b/s x", "a/s>/x/s a/s/f>/x/s/f b/s>/x/s b/s/g>/x/s/g"},
		{"d/up->.. d/gone->x", "", "-r d x", "d>/x d/gone! d/up>/x/up d/up/d!"},

		// Links at the destination.
		{"f", "real/sub/ link->real/sub", "f link/../g", "f>/real/g"},
		{"f", "on/f->../all/f all/f", "f on/", "f>/all/f"},
		{"f", "on/f->../all/new all/", "f on", "f>/all/new"},
		{"f g", "on/f->g", "f g on", "f>/on/g g!"},
		{"f", "loop->loop", "f loop", "too many links"},
		{"d/f", "x/d/f->../../out", "-r d x", "d>/x/d d/f>/out"},
		{"d/f", "x/d/f->../../out", "-r -distrust d x", "d>/x/d d/f!"},
		{"d/f", "x/d/f->../in", "-r -distrust d x", "d>/x/d d/f>/x/in"},
		{"f", "x/f->../out", "-distrust f x", "f>/out"},
		{"f", "x/f->../out", "-distrust * x", "f!"},
		{"f", "x/f->../out", "-links f x", "f>/x/f"},
		{"d/f l->d", "x/", "-r -links l l/ x", "l>/x/l l/!"},

		// Patterns.
		{"a.log .b.log c", "x/", "*.log x", "a.log>/x/a.log"},
		{"[a] b", "x/", "[a] x", "[a]>/x/[a]"},
		{"[a] a", "x/", "[[]a] x", "[a]>/x/[a]"},
		{"[a] a", "x/", "[a] x", "[a]!"},
		{"* a", "x/", "* x", "*>/x/* a>/x/a"},
		{"a/f b/g .c/f e", "x/", "*/f x", "a/f>/x/f"},
		{"a/f b l->a", "x/", "-r */ x", "a>/x/a a/f>/x/a/f l>/x/l l/f>/x/l/f"},
		{"a b", "", "* new", "*>/new a>/new/a b>/new/b"},
		{"a b", "f", "* f", "not a folder"},
		{"a", "x/", "z* x", "z*!"},

		// Exclusions.
		{"d/a.o d/s/b.o d/s/c", "", "-r -x*.o d n", "d>/n d/s>/n/s d/s/c>/n/s/c"},
		{"d/t d/s/t/f d/l->s/t", "", "-r -xt/ -xl/ d n", "d>/n d/s>/n/s d/t>/n/t"},
		{"d/t d/s/t", "", "-r -x/t d n", "d>/n d/s>/n/s d/s/t>/n/s/t"},
		{"d/t d/s/t", "", "-r -xs/t d n", "d>/n d/s>/n/s d/t>/n/t"},
		{".git/f a", "x/", "-r -x.* . x", ".>/x ./a>/x/a"},
		{"a.o b", "x/", "-x*.o a.o b x", "b>/x/b"},
	} {
		made, err := Make(t.Context(), requestFor(test.command), treeOf(test.source), treeOf(test.destination))
		var steps []string
		for step := range made.All() {
			if step.Err != nil {
				steps = append(steps, step.From+"!")
			} else {
				steps = append(steps, step.From+">"+step.To)
			}
		}
		got := strings.Join(steps, " ")
		if err == nil && got != test.want || err != nil && !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%+v: got %q, %v", test, got, err)
		}
	}
}

func requestFor(command string) Request {
	words := strings.Fields(command)
	request := Request{Destination: words[len(words)-1], Patterns: true}
	for _, word := range words[:len(words)-1] {
		switch {
		case word == "-r":
			request.Recursive = true
		case word == "-links":
			request.Links = true
		case word == "-distrust":
			request.Distrust = true
		case strings.HasPrefix(word, "-x"):
			request.Exclude = append(request.Exclude, word[2:])
		default:
			request.Sources = append(request.Sources, word)
		}
	}
	return request
}

func TestTwinsAreMarked(t *testing.T) {
	made, err := Make(t.Context(), requestFor("* x"), treeOf("A a b b. e\u0301 \u00e9 other"), treeOf("x/"))
	var twins []string
	for step := range made.All() {
		twins = append(twins, step.Twin)
	}
	if got := strings.Join(twins, ","); err != nil || got != ",A,,b,,,e\u0301" {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzMatchAgreesWithTheLibraryWhereBothApply(f *testing.F) {
	f.Add("a*[b-d]?\\*", "axxcy*")
	f.Add("*a*a*a*a*a*a*b", strings.Repeat("a", 200))
	f.Fuzz(func(t *testing.T, pattern, name string) {
		got := match(pattern, name)
		want, err := path.Match(pattern, name)
		plain := !strings.ContainsFunc(pattern+name, func(r rune) bool { return r > '~' || strings.ContainsRune("/!:", r) })
		if err == nil && plain && got != want {
			t.Fatalf("%q on %q: %v", pattern, name, got)
		}
	})
}
