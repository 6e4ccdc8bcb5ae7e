package transfer

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// An operand is a path on one side.
type operand struct {
	remote, port string // empty for this machine
	path         string
}

var (
	// bracketedTarget is scp's way to mark where a host ends, as in me@[Role=db:primary]:path.
	bracketedTarget = regexp.MustCompile(`^([^/:=]*@)?\[([^\]]+)\]:`)
	// slashedTag starts an operand such as Team=data/etl:path, which scp takes for a local path.
	slashedTag = regexp.MustCompile(`^[^./~\\:][^:]*=[^:]*:`)
	// anchoredPath starts a path that cannot be the rest of a target's name.
	anchoredPath = regexp.MustCompile(`^($|~|\.\.?(/|$)|/($|[^/])|[A-Za-z]:[/\\])`)
	driveLetter  = regexp.MustCompile(`^/?[A-Za-z]:([/\\]|$)`)
)

// ParseOperands reads SOURCE... DESTINATION, of which there are at least two.
func (r *Request) ParseOperands(texts []string, goos string) error {
	operands, err := parseOperands(texts, goos)
	if err != nil {
		return err
	}
	last := len(operands) - 1
	far := operands[last]
	r.Destination, r.Upload = far.path, far.remote != ""
	if !r.Upload {
		far = operands[0]
	}
	r.Remote, r.Port = far.remote, far.port

	for i, source := range operands[:last] {
		isFar := source.remote == far.remote && source.port == far.port
		if !r.Upload && far.remote != "" && source.remote != "" && !isFar {
			return &hint.Error{
				Problem: fmt.Sprintf("%q and %q have different targets", texts[0], texts[i]),
				Hint:    "Copy from one target at a time. With --each, that may match many machines.",
			}
		}
		if far.remote == "" || r.Upload && source.remote != "" || !r.Upload && !isFar {
			return &hint.Error{
				Problem: fmt.Sprintf("cannot copy %q to %q", texts[i], texts[last]),
				Hint: "One side must be local and the other one [USER@]TARGET:PATH. Start a local name " +
					"that has a colon with ./, and put a target that has a slash in brackets.",
			}
		}
		r.Sources = append(r.Sources, source.path)
	}
	return nil
}

// parseOperands follows scp: a colon before any slash marks a remote path. One side must be
// remote, so if that rule finds none, a tag may have a slash.
func parseOperands(texts []string, goos string) (operands []operand, err error) {
	operands = make([]operand, len(texts))
	for i, text := range texts {
		if operands[i], err = parseOperand(text, goos); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(operands, func(o operand) bool { return o.remote != "" }) {
		return operands, nil
	}
	for i, text := range texts {
		if slashedTag.MatchString(text) {
			if operands[i], err = splitRemote(text); err != nil {
				return nil, err
			}
		}
	}
	return operands, nil
}

func parseOperand(text, goos string) (operand, error) {
	if strings.HasPrefix(text, "scp://") {
		return parseURI(text)
	}
	if parts := bracketedTarget.FindStringSubmatch(text); parts != nil {
		return operand{remote: parts[1] + parts[2], path: remotePath(text[len(parts[0]):])}, nil
	}
	remote, _, found := strings.Cut(text, ":")
	isWindowsPath := len(remote) == 1 || strings.HasPrefix(remote, `\`) ||
		strings.HasPrefix(remote, `.\`) || strings.HasPrefix(remote, `..\`)
	if found && remote != "" && !strings.Contains(remote, "/") && (goos != "windows" || !isWindowsPath) {
		return splitRemote(text)
	}
	return operand{path: text}, nil
}

// splitRemote finds the colon that ends the target. It refuses to guess.
func splitRemote(text string) (operand, error) {
	remote, path, _ := strings.Cut(text, ":")
	destination, err := target.ParseDestination(remote)
	if err != nil || anchoredPath.MatchString(path) {
		return operand{remote: remote, path: remotePath(path)}, err
	}
	user := strings.TrimSuffix(remote, destination.Host)
	name, _ := target.CutAny(destination.Host)
	more, rest, hasSecondColon := strings.Cut(path, ":")
	switch isGroup := strings.EqualFold(name, "asg"); {
	case isGroup && hasSecondColon:
		return operand{remote: remote + ":" + more, path: remotePath(rest)}, nil
	case isGroup:
		return operand{}, &hint.Error{
			Problem: fmt.Sprintf("%q is a group with no path, or a path on a machine named %s", text, name),
			Hint:    fmt.Sprintf("Write %q for the group, or %q for the machine.", text+":", remote+":./"+path),
		}
	case hasSecondColon && strings.Contains(remote, "="):
		return operand{}, &hint.Error{
			Problem: fmt.Sprintf("it is not clear which colon in %q ends the tag", text),
			Hint: fmt.Sprintf("Put the target in brackets, as in %q or %q.",
				user+"["+destination.Host+"]:"+path, user+"["+destination.Host+":"+more+"]:"+rest),
		}
	}
	return operand{remote: remote, path: remotePath(path)}, nil
}

// parseURI reads scp://USER@TARGET:PORT/PATH, whose path starts in the home folder.
func parseURI(text string) (operand, error) {
	authority, escaped, _ := strings.Cut(strings.TrimPrefix(text, "scp://"), "/")
	uri, err := url.Parse("scp://" + authority)
	path, pathErr := url.PathUnescape(escaped)
	if err != nil || pathErr != nil || uri.Hostname() == "" {
		return operand{}, &hint.Error{
			Problem: fmt.Sprintf("%q is not a valid URI", text),
			Hint:    "Write scp://[USER@]TARGET[:PORT]/PATH, or [USER@]TARGET:PATH.",
		}
	}
	remote := uri.Hostname()
	if user := uri.User.Username(); user != "" {
		remote = user + "@" + remote
	}
	return operand{remote: remote, port: uri.Port(), path: remotePath(path)}, nil
}

// remotePath writes a path as SFTP wants it, which starts in the home folder.
func remotePath(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = strings.TrimLeft(path[1:], "/")
	}
	switch {
	case path == "":
		return "."
	case driveLetter.MatchString(path):
		return "/" + strings.TrimPrefix(strings.ReplaceAll(path, `\`, "/"), "/")
	}
	return path
}
