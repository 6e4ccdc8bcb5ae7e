package openssh

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
)

// A Directive is a line of a configuration file.
type Directive struct {
	Name  string // in lower case; empty for a comment or a blank line
	Words []string
}

var directivePattern = regexp.MustCompile(`^\s*"?(\w+)"?\s*[\s=]\s*(.*)`)

// ParseDirective reads one line.
func ParseDirective(line string) Directive {
	match := directivePattern.FindStringSubmatch(line)
	if match == nil {
		return Directive{}
	}
	return Directive{Name: strings.ToLower(match[1]), Words: Words(match[2])}
}

// StartsBlock reports whether the line is a Host or a Match.
func (d Directive) StartsBlock() bool { return d.Name == "host" || d.Name == "match" }

// maxIncludes bounds the work on files that include each other.
const maxIncludes = 10000

// MaxConfigSize is the limit on a configuration file, and on the sum of one and all that it includes.
const MaxConfigSize = 16 << 20

// Directives lists the lines of a configuration and of all that it includes, whichever
// hosts they are for. It only finds the names worth asking about: what they mean is
// for Settings to say.
func Directives(config string) ([]Directive, error) { return readDirectives(config, false) }

// SetupBanner starts each file that `ssm-proxy setup` writes.
const SetupBanner = "# Written by `ssm-proxy setup`, which overwrites any change made here.\n"

func readDirectives(config string, skipOurs bool) ([]Directive, error) {
	reader := configReader{seen: map[string]bool{}, skipOurs: skipOurs, size: int64(len(config))}
	reader.read(config)
	return reader.directives, reader.err
}

type configReader struct {
	directives []Directive
	seen       map[string]bool
	skipOurs   bool
	size       int64 // of all the files so far
	err        error
}

func (r *configReader) read(config string) {
	var block *Directive
	for line := range strings.Lines(config) {
		switch directive := ParseDirective(line); directive.Name {
		case "":
		case "include":
			for _, pattern := range directive.Words {
				r.include(pattern)
			}
			if block != nil {
				r.directives = append(r.directives, *block) // The blocks of an included file end with it.
			}
		default:
			if directive.StartsBlock() {
				block = &directive
			}
			r.directives = append(r.directives, directive)
		}
	}
}

// include follows ssh, which here takes the home folder from the environment.
func (r *configReader) include(pattern string) {
	home, _ := os.UserHomeDir()
	if rest, ok := strings.CutPrefix(pattern, "~/"); ok {
		pattern = filepath.Join(home, rest)
	} else if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(home, ".ssh", pattern)
	}
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || r.seen[path] || len(r.seen) >= maxIncludes {
			continue
		}
		r.seen[path] = true
		r.size += info.Size()
		r.err = cmp.Or(r.err, bounded.CheckSize("with "+path+", ssh's configuration", r.size, MaxConfigSize))
		if r.err != nil {
			return
		}
		content, err := bounded.ReadFile(path, MaxConfigSize)
		if err == nil && (!r.skipOurs || !strings.HasPrefix(string(content), SetupBanner)) {
			r.read(string(content))
		}
	}
}
