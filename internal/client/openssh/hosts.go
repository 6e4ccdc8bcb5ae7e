package openssh

import (
	"regexp"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

var (
	shortID = "i-" + strings.Repeat("?", 8)
	longID  = "i-" + strings.Repeat("?", 17)
)

// IDPatterns match instance ids and nothing else. ssh's patterns have no character
// classes, so each character that an id cannot hold is ruled out in turn.
func IDPatterns() []string {
	patterns := []string{shortID, longID, "m" + longID}
	for _, character := range "ghijklmnopqrstuvwxyz._-" {
		patterns = append(patterns, "!*-*"+string(character)+"*")
	}
	return patterns
}

// NamePatterns match the hosts of one suffix. With no suffix they match all other names,
// and an id followed by a region.
func NamePatterns(suffix string) []string {
	if suffix != "" {
		return []string{"*." + suffix + ".ssm"}
	}
	return []string{"*.ssm", longID + ".*-*-?", "m" + longID + ".*-*-?"}
}

var idInRegion = regexp.MustCompile(`^m?i-.{17}\..*-.*-.$`)

// IsOurs reports whether IDPatterns or NamePatterns match a host.
func IsOurs(host string) bool {
	return target.IsID(host) || strings.HasSuffix(host, ".ssm") || idInRegion.MatchString(host)
}

// EntryEnding ends the name of each entry that `ssm-proxy hosts` prints. It is in no DNS, so a Name tag cannot
// take over a real host. It is not .ssm, whose names are looked up at each login and which an entry would freeze.
const EntryEnding = ".ssm-host"

// ForProxyCommand returns a host as ssh gives it for %h: in lower case, unless it looks like an address.
func ForProxyCommand(host string) string {
	if strings.ContainsAny(host, ":%") {
		return host
	}
	return strings.ToLower(host)
}

// IsHostName reports whether ssh takes a word for a host's name.
var IsHostName = regexp.MustCompile(`^\w[\w.:=+-]*$`).MatchString
