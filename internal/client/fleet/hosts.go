package fleet

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/inventory"
)

// Hosts returns a Host entry for each instance. routes has the route for each place's suffix.
func Hosts(
	instances []Instance, routes map[string]openssh.Route, ssh openssh.Installation, program string,
) (string, error) {
	entries := make([]inventory.Entry, len(instances))
	for n, name := range inventory.HostNames(instances, nameParts) {
		instance := instances[n]
		options := []string{"HostName " + instance.ID}
		if user, err := instance.DefaultUser(); err == nil {
			options = append(options, "User "+user)
		}
		for _, option := range instance.Route(routes).Options(ssh, program) {
			options = append(options, option.Name+" "+option.Value)
		}
		entries[n] = inventory.Entry{Alias: name + openssh.EntryEnding, Options: options}
	}
	file := openssh.ConfigWriter{SSH: ssh}
	for _, line := range inventory.SSHConfig("`ssm-proxy hosts`", entries) {
		file.Line(line)
	}
	return file.Text()
}

// Route returns the route of the instance's suffix, fixed to the instance's region and profile.
func (i Instance) Route(routes map[string]openssh.Route) openssh.Route {
	route := routes[i.Place.Suffix]
	route.Flags = append(slices.Clip(route.Flags), "--region="+i.Region)
	if i.Profile != "" {
		route.Flags = append(route.Flags, "--profile="+i.Profile)
	}
	return route
}

// nameParts always has the region and the account, so that the output of several runs can be joined.
func nameParts(instance Instance) inventory.NameParts {
	name := cmp.Or(inventory.Label(instance.Name), "unnamed")
	if strings.HasPrefix(name, "i-") || strings.HasPrefix(name, "mi-") {
		name = "_" + name // Many configurations have a block for i-* and mi-*.
	}
	account := inventory.Label(instance.AccountName)
	// Simplified, one profile's name could become another's.
	if account == "" || account != instance.AccountName {
		account = cmp.Or(instance.Account, account, "aws")
	}
	return inventory.NameParts{Label: name, Place: inventory.Label(instance.Region) + "." + account}
}
