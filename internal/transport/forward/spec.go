package forward

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Spec is the argument of -L or -D.
type Spec struct {
	Bind      string // empty for every interface
	LocalPort int    // 0 for any
	Host      string // as the instance sees it; empty for the instance itself
	Port      int    // 0 for a database's own
	// Database is the NAME of rds:NAME. Host is then that text, until the name has been looked up.
	Database string
	// Cluster is likewise the NAME of eks:NAME.
	Cluster string
	// Proxy says that each client names its own destination.
	Proxy bool
}

const address = `(\[[0-9A-Za-z:.%]+\]|\*|[\w.-]*)`

// With three fields, a number in the first place is the local port.
var specForms = []*regexp.Regexp{
	regexp.MustCompile(`^()(\d+):(?:` + address + `:)?(\d+)$`),
	regexp.MustCompile(`^(?:` + address + `:)(\d+):(?:` + address + `:)?(\d+)$`),
}

// ParseSpec reads [BIND:]PORT:[HOST:]PORT, [BIND:]PORT:rds:NAME[:PORT] or [BIND:]PORT:eks:NAME.
func ParseSpec(text string) (Spec, error) {
	if spec, ok := parseNamedSpec(text); ok {
		return spec, nil
	}
	for form, pattern := range specForms {
		fields := pattern.FindStringSubmatch(text)
		if fields == nil {
			continue
		}
		localPort, localErr := strconv.ParseUint(fields[2], 10, 16)
		port, err := strconv.ParseUint(fields[4], 10, 16)
		spec := Spec{
			Bind:      strings.Trim(fields[1], "[]*"),
			LocalPort: int(localPort),
			Host:      strings.Trim(fields[3], "[]"),
			Port:      int(port),
		}
		if form == 0 {
			spec.Bind = "localhost"
		}
		if target.IsLocalhost(spec.Host) {
			spec.Host = ""
		}
		if localErr == nil && err == nil && port != 0 && spec.Host != "*" {
			return spec, nil
		}
	}
	return Spec{}, &hint.Error{
		Problem: fmt.Sprintf("cannot read -L %q", text),
		Hint: "Write [BIND:]PORT:[HOST:]PORT with ports up to 65535, such as 5432:5432, 0:db.internal:5432, " +
			"5432:rds:orders or 0:eks:shop.",
	}
}

// parseNamedSpec takes nothing from the other forms: neither kind of name can be all digits, so it is no port.
func parseNamedSpec(text string) (Spec, bool) {
	const named = `rds:([A-Za-z][A-Za-z0-9-]{0,62}(?:/reader)?)(?::(\d+))?|eks:(\d+[A-Za-z_-][\w-]*|[A-Za-z][\w-]*)`
	pattern := regexp.MustCompile(`^(?:` + address + `(:))?(\d+):(?:` + named + `)$`)
	fields := pattern.FindStringSubmatch(text)
	if fields == nil {
		return Spec{}, false
	}
	localPort, err := strconv.ParseUint(fields[3], 10, 16)
	if err != nil {
		return Spec{}, false
	}
	spec := Spec{Bind: "localhost", LocalPort: int(localPort), Host: "rds:" + fields[4], Database: fields[4]}
	if fields[6] != "" {
		spec.Host, spec.Cluster = "eks:"+fields[6], fields[6]
	}
	if fields[2] != "" {
		spec.Bind = strings.Trim(fields[1], "[]*")
	}
	if fields[5] != "" {
		spec.Port, err = target.ParsePort(fields[5])
	}
	return spec, err == nil
}

// ParseProxySpec reads [BIND:]PORT. Whoever can reach a proxy can reach the whole network, so it takes only loopback.
func ParseProxySpec(text string) (Spec, error) {
	spec, err := ParseSpec(text + ":localhost:1")
	ip, _ := netip.ParseAddr(spec.Bind)
	if err != nil || spec.Host != "" || !ip.IsLoopback() && !strings.EqualFold(spec.Bind, "localhost") {
		return Spec{}, &hint.Error{
			Problem: fmt.Sprintf("cannot take -D %q", text),
			Hint:    "Write PORT or 127.0.0.1:PORT. A proxy asks for no password, so it listens only on loopback.",
		}
	}
	return Spec{Bind: spec.Bind, LocalPort: spec.LocalPort, Proxy: true}, nil
}

// Destination names the far end, for people.
func (s Spec) Destination(target string) string {
	switch {
	case s.Proxy:
		return "any host through " + target
	case s.Cluster != "", s.Database != "" && s.Port == 0:
		return s.Host + " through " + target
	case s.Database != "":
		return fmt.Sprintf("%s:%d through %s", s.Host, s.Port, target)
	case s.Host == "":
		return fmt.Sprintf("%s port %d", target, s.Port)
	}
	return net.JoinHostPort(s.Host, strconv.Itoa(s.Port)) + " through " + target
}
