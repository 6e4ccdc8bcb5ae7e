package ansible

import (
	"regexp"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/fleet"
)

var (
	plainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)
	// takenName matches what means something else to Ansible, and what could be another host's name.
	takenName = regexp.MustCompile(`^(all|ungrouped|localhost|127\..*|ssm|(tag|platform|agent|ssm_in)_.*|m?i-[0-9a-f]*|` +
		`.*\.\d{12}\.[a-z]+(-[a-z]+)+-\d+)$`)
)

// A naming is what an instance is called.
type naming struct {
	host string
	// group is the short name of a host that has a long one, so that patterns go on finding it.
	group string
}

// nameHosts keeps each short name that means one machine.
func nameHosts(instances []fleet.Instance, allLong bool) []naming {
	short := shortNames(instances)
	bearers := map[string]int{}
	for _, name := range short {
		bearers[name]++
	}
	names := make([]naming, len(instances))
	for n, instance := range instances {
		names[n] = naming{host: short[n]}
		if allLong || bearers[short[n]] > 1 {
			names[n] = naming{host: short[n] + "." + placeOf(instance), group: short[n]}
		}
	}
	return names
}

// shortNames gives each instance its Name where that is plain and, in its place, its own. Others get their ids.
func shortNames(instances []fleet.Instance) []string {
	key := func(instance fleet.Instance) string { return strings.ToLower(instance.Name) + " " + placeOf(instance) }
	bearers := map[string]int{}
	for _, instance := range instances {
		bearers[key(instance)]++
	}
	names := make([]string, len(instances))
	for n, instance := range instances {
		names[n] = instance.ID
		if bearers[key(instance)] == 1 && plainName.MatchString(instance.Name) && !takenName.MatchString(instance.Name) {
			names[n] = instance.Name
		}
	}
	return names
}
