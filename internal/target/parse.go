package target

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// CutAny takes the first label off any.NAME.
func CutAny(name string) (rest string, found bool) {
	label, rest, _ := strings.Cut(name, ".")
	if rest == "" || !strings.EqualFold(label, "any") {
		return name, false
	}
	return rest, true
}

// A Host is NAME[.REGION][.SUFFIX][.ssm], taken apart.
type Host struct {
	Name string
	// Region is the one that follows the name, or that a private DNS name holds.
	Region string
	// Suffixed says that the host ends in the suffix.
	Suffixed bool
	// Literals are the names that the host would have if its region, or its suffix, were a part of the name.
	Literals []string
}

// TrimDomain removes a final .ssm, in any case.
func TrimDomain(host string) string {
	if rest, label := LastLabel(host); label == "ssm" {
		return rest
	}
	return host
}

// ParseHost takes off the suffix that is in effect, if there is one and the host ends in it.
func ParseHost(text, suffix string) Host {
	host := Host{Name: TrimDomain(text)}
	if rest, label := LastLabel(host.Name); label == suffix && suffix != "" {
		host = Host{Name: rest, Suffixed: true, Literals: []string{host.Name}}
	}
	if rest, label := LastLabel(host.Name); IsKnownRegionForm(label) {
		host.Literals = append(host.Literals, host.Name)
		host.Name, host.Region = rest, label
	} else if match := regionInDNS.FindStringSubmatch(host.Name); match != nil && IsKnownRegionForm(match[1]) {
		host.Region = match[1]
	}
	if IsID(host.Name) {
		host.Literals = nil // An id needs no lookup.
	}
	return host
}

// SuffixOf returns the label before a host's .ssm, if that could be a suffix.
func SuffixOf(host string) string {
	rest, ending := LastLabel(host)
	if _, label := LastLabel(rest); ending == "ssm" && !IsKnownRegionForm(label) {
		return label
	}
	return ""
}

var regionInDNS = regexp.MustCompile(`\.([a-z0-9-]+)\.compute\.internal$`)

// LastLabel splits a name at its last dot. The label is in lower case, and is empty if
// taking it away would leave nothing.
func LastLabel(name string) (rest, label string) {
	dot := strings.LastIndex(name, ".")
	if dot <= 0 || dot == len(name)-1 {
		return name, ""
	}
	return name[:dot], strings.ToLower(name[dot+1:])
}

// Destination is [USER@]HOST.
type Destination struct {
	User string
	Host string
}

// ParseDestination splits at the last @, as ssh does. An @ in a tag's value, as in
// Owner=ann@example.com, is a part of the host.
func ParseDestination(text string) (Destination, error) {
	user, host := CutUser(text)
	if host == "" || user == "" && host != text {
		return Destination{}, &hint.Error{
			Problem: fmt.Sprintf("%q is not a target", text),
			Hint:    "Write TARGET or USER@TARGET, such as ec2-user@i-0123456789abcdef0.",
		}
	}
	return Destination{User: user, Host: host}, nil
}

// CutUser is the split that [ParseDestination] makes, with no checks.
func CutUser(text string) (user, host string) {
	beforeValue, _, _ := strings.Cut(text, "=")
	at := strings.LastIndex(beforeValue, "@")
	return text[:max(at, 0)], text[at+1:]
}

// SSHPort is where sshd listens unless it is told otherwise.
const SSHPort = 22

// ParsePort reads a port from 1 to 65535.
func ParsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, &hint.Error{Problem: fmt.Sprintf("%q is not a port", text), Hint: "Give a port from 1 to 65535."}
	}
	return int(port), nil
}
