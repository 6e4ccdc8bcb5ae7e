package ansible

import (
	"regexp"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/fleet"
	"github.com/ssm-proxy/ssm-proxy/internal/inventory"
)

var (
	plainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)
	// reservedName matches a loopback address, a group that only this inventory has, and a host's long name.
	reservedName = regexp.MustCompile(`^(127\..*|(agent|ssm_in)_.*|.*\.\d{12}\.[a-z]+(-[a-z]+)+-\d+)$`)
)

// A hostName is what Ansible calls an instance.
type hostName struct {
	host string
	// group is the short name of a host that has a long one, so that patterns go on finding it.
	group string
}

// nameHosts adds the account and region to each short name that is in several places, or to all if allLong is set.
func nameHosts(instances []fleet.Instance, allLong bool) []hostName {
	short := shortNames(instances)
	count := map[string]int{}
	for _, name := range short {
		count[name]++
	}
	names := make([]hostName, len(instances))
	for n, instance := range instances {
		names[n] = hostName{host: short[n]}
		if allLong || count[short[n]] > 1 {
			names[n] = hostName{host: short[n] + "." + placeOf(instance), group: short[n]}
		}
	}
	return names
}

// shortNames uses an instance's Name tag if that is a plain word and unique in its place, and otherwise its id.
func shortNames(instances []fleet.Instance) []string {
	key := func(instance fleet.Instance) string { return strings.ToLower(instance.Name) + " " + placeOf(instance) }
	count := map[string]int{}
	for _, instance := range instances {
		count[key(instance)]++
	}
	names := make([]string, len(instances))
	for n, instance := range instances {
		names[n] = instance.ID
		reserved := inventory.IsReserved(instance.Name) || reservedName.MatchString(instance.Name)
		if count[key(instance)] == 1 && plainName.MatchString(instance.Name) && !reserved {
			names[n] = instance.Name
		}
	}
	return names
}
