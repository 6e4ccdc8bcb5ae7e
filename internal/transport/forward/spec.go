package forward

import (
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Spec is the argument of -L.
type Spec struct {
	Bind      string // empty for every interface
	LocalPort int    // 0 for any
	Host      string // as the instance sees it; empty for the instance itself
	Port      int    // 0 for a database's own
	// Database is the NAME of rds:NAME. Host is then that text, until the name has been looked up.
	Database string
}

const address = `(\[[0-9A-Za-z:.%]+\]|\*|[\w.-]*)`

// With three fields, a number in the first place is the local port.
var specForms = []*regexp.Regexp{
	regexp.MustCompile(`^()(\d+):(?:` + address + `:)?(\d+)$`),
	regexp.MustCompile(`^(?:` + address + `:)(\d+):(?:` + address + `:)?(\d+)$`),
}

// ParseSpec reads [BIND:]PORT:[HOST:]PORT or [BIND:]PORT:rds:NAME[:PORT].
func ParseSpec(text string) (Spec, error) {
	if spec, ok := parseDatabaseSpec(text); ok {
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
		Hint: "Write [BIND:]PORT:[HOST:]PORT with ports up to 65535, such as 5432:5432, 0:db.internal:5432 " +
			"or 5432:rds:orders.",
	}
}

// parseDatabaseSpec takes nothing from the other forms: a database's name begins with a letter, so it is no port.
func parseDatabaseSpec(text string) (Spec, bool) {
	const database = `([A-Za-z][A-Za-z0-9-]{0,62}(?:/reader)?)`
	pattern := regexp.MustCompile(`^(?:` + address + `(:))?(\d+):rds:` + database + `(?::(\d+))?$`)
	fields := pattern.FindStringSubmatch(text)
	if fields == nil {
		return Spec{}, false
	}
	localPort, err := strconv.ParseUint(fields[3], 10, 16)
	if err != nil {
		return Spec{}, false
	}
	spec := Spec{Bind: "localhost", LocalPort: int(localPort), Host: "rds:" + fields[4], Database: fields[4]}
	if fields[2] != "" {
		spec.Bind = strings.Trim(fields[1], "[]*")
	}
	if fields[5] != "" {
		spec.Port, err = target.ParsePort(fields[5])
	}
	return spec, err == nil
}

// Destination names the far end, for people.
func (s Spec) Destination(target string) string {
	switch {
	case s.Database != "" && s.Port == 0:
		return s.Host + " through " + target
	case s.Database != "":
		return fmt.Sprintf("%s:%d through %s", s.Host, s.Port, target)
	case s.Host == "":
		return fmt.Sprintf("%s port %d", target, s.Port)
	}
	return net.JoinHostPort(s.Host, strconv.Itoa(s.Port)) + " through " + target
}
