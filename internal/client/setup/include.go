package setup

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

const (
	byteOrderMark = "\uFEFF"

	// allHosts ends whichever block comes before, so that an Include after it is for every host.
	allHosts = "Host *"

	// relativeInclude starts the line that names one of our files in ssh's own folder.
	relativeInclude = "Include ssm-proxy/"

	headComment = "# ssm-proxy: to override its options, put your own Host blocks above this line."
	tailComment = "# ssm-proxy: this routes aliases of instances. Keep it below your own Host blocks."
)

// An inclusion is three lines of ours in the user's file: a comment, allHosts and an Include.
type inclusion struct {
	comment string
	// spellings are the Include lines that name our file. The first is the one to write.
	spellings []string
}

// userConfig is the user's file. Edits keep all its other bytes as they are.
type userConfig struct {
	mark   string
	ending string
	lines  []string
}

func parseUserConfig(content string) (userConfig, error) {
	if strings.Contains(content, "\x00") {
		return userConfig{}, errors.New("it is saved as UTF-16, which ssh cannot read; save it as UTF-8")
	}
	var config userConfig
	if rest, ok := strings.CutPrefix(content, byteOrderMark); ok {
		config.mark = byteOrderMark
		content = rest
	}
	config.lines = slices.Collect(strings.Lines(content))
	config.ending = config.endingOf(0)
	return config, nil
}

// endingOf returns a line's ending, or LF if there is no such line.
func (c userConfig) endingOf(i int) string {
	if i >= 0 && i < len(c.lines) && strings.HasSuffix(c.lines[i], "\r\n") {
		return "\r\n"
	}
	return "\n"
}

func (c userConfig) String() string { return c.mark + c.text() }

func (c userConfig) text() string { return strings.Join(c.lines, "") }

func (c userConfig) lineIs(i int, text string) bool {
	return i >= 0 && i < len(c.lines) && strings.TrimSpace(c.lines[i]) == text
}

// find returns the first line that is one of texts, or -1.
func (c userConfig) find(texts ...string) int {
	return slices.IndexFunc(c.lines, func(line string) bool { return slices.Contains(texts, strings.TrimSpace(line)) })
}

func (c userConfig) spell(in inclusion) []string {
	return []string{in.comment + c.ending, allHosts + c.ending, in.spellings[0] + c.ending}
}

// withHead includes a file at the top. One that is already included stays in its place,
// since what stands above it is there to override it.
func (c userConfig) withHead(in inclusion) userConfig {
	at := c.find(in.spellings...)
	if at < 0 {
		c = c.without(in)
		c.lines = slices.Concat(c.spell(in), c.lines)
		return c
	}
	from := at
	if c.lineIs(from-1, allHosts) && c.lineIs(from-2, in.comment) {
		from -= 2
	}
	c.lines = slices.Concat(c.lines[:from], c.spell(in), c.lines[at+1:])
	return c
}

// withTail includes a file at the end. The line ending that comes first either leaves a
// blank line, or ends a last line that had none; withoutTail takes it away again.
func (c userConfig) withTail(in inclusion) userConfig {
	c = c.withoutTail(in)
	c.lines = slices.Collect(strings.Lines(c.text() + c.ending + strings.Join(c.spell(in), "")))
	return c
}

func (c userConfig) withoutTail(in inclusion) userConfig {
	at := c.find(in.comment)
	wasLast := at == len(c.lines)-len(c.spell(in))
	written := c.endingOf(at) // The file's first line may have another by now.
	c = c.without(in)
	if at > 0 && (wasLast || c.lineIs(at-1, "")) {
		c.lines[at-1] = strings.TrimSuffix(c.lines[at-1], written)
	}
	return c
}

// without removes an inclusion. Its allHosts stays if lines of the user's have come to depend on it.
func (c userConfig) without(in inclusion) userConfig {
	c.lines = slices.DeleteFunc(slices.Clone(c.lines), func(line string) bool {
		return slices.Contains(in.spellings, strings.TrimSpace(line))
	})
	for at := c.find(in.comment); at >= 0; at = c.find(in.comment) {
		end := at + 1
		if c.lineIs(end, allHosts) && !c.separates(end) {
			end++
		}
		c.lines = slices.Delete(c.lines, at, end)
	}
	return c
}

// separates reports whether a line keeps the options after it out of a block before it.
func (c userConfig) separates(at int) bool {
	inBlock := slices.ContainsFunc(c.lines[:at], func(line string) bool {
		return openssh.ParseDirective(line).StartsBlock()
	})
	for _, line := range c.lines[at+1:] {
		if next := openssh.ParseDirective(line); next.Name != "" {
			return inBlock && !next.StartsBlock()
		}
	}
	return false
}

// redirected returns the text with an inclusion's Include replaced by another line, so
// that ssh's complaints about it give the right line numbers.
func (c userConfig) redirected(in inclusion, line string) userConfig {
	c.lines = slices.Clone(c.lines)
	for i, existing := range c.lines {
		if slices.Contains(in.spellings, strings.TrimSpace(existing)) {
			c.lines[i] = line + c.ending
		}
	}
	return c
}

// includeLine names a file by its absolute path.
func includeLine(ssh openssh.Installation, path string) string {
	return "Include " + includedPath(ssh, path)
}

func includedPath(ssh openssh.Installation, path string) string {
	return safetext.QuoteSSH(includePattern(ssh.Spell(path)))
}

// earlierIncludeLine is how the first release spelled an includeLine, which setup must still find.
func earlierIncludeLine(path string) string {
	return "Include " + safetext.QuoteSSH(escapeGlob(filepath.ToSlash(path)))
}

// includePattern matches one path in every version of ssh. From 9.9, an Include expands % and ${NAME}.
// Between brackets, %% matches one percent sign whether it is expanded or not.
func includePattern(path string) string {
	return strings.NewReplacer("%", "[%%]", "${", "[$]{").Replace(escapeGlob(path))
}

func escapeGlob(path string) string {
	return strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]").Replace(path)
}
