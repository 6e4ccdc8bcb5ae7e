package fleet

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
)

// Hosts returns a Host entry for each instance, by the route of its place's suffix.
func Hosts(
	instances []Instance, routes map[string]openssh.Route, ssh openssh.Installation, program string,
) (string, error) {
	file := openssh.ConfigWriter{SSH: ssh}
	file.Line("# Written by `ssm-proxy hosts`. Run it again when instances change.")
	for n, alias := range aliases(instances) {
		instance := instances[n]
		options := []openssh.Option{{Name: "HostName", Value: instance.ID}}
		if user, err := instance.DefaultUser(); err == nil {
			options = append(options, openssh.Option{Name: "User", Value: user})
		}
		route := routes[instance.Place.Suffix]
		route.Flags = append(slices.Clip(route.Flags), "--region="+instance.Region)
		if instance.Profile != "" {
			route.Flags = append(route.Flags, "--profile="+instance.Profile)
		}

		file.Block("Host "+alias, append(options, route.Options(ssh, program)...)...)
	}
	file.Block("Host *") // Whatever follows this text in a file must not fall under its last entry.
	return file.Text()
}

// aliases are NAME[.ID].REGION.ACCOUNT.ssm-host. The region and the account are always there, so that
// the output of several runs can be joined. No part has a dot, so no name can pass for another's id.
func aliases(instances []Instance) []string {
	short := make([]string, len(instances))
	bearers := map[string]int{}
	for n, instance := range instances {
		short[n] = aliasName(instance.Name) + "." + aliasPlace(instance)
		bearers[short[n]]++
	}
	for n, instance := range instances {
		if bearers[short[n]] > 1 || aliasName(instance.Name) != strings.ToLower(instance.Name) {
			short[n] = aliasName(instance.Name) + "." + instance.ID + "." + aliasPlace(instance)
		}
	}
	return short
}

var notInLabel = regexp.MustCompile(`[^a-z0-9_-]+`)

func label(text string) string {
	const longest = 63
	text = notInLabel.ReplaceAllString(strings.ToLower(text), "-")
	return strings.Trim(text[:min(len(text), longest)], "-")
}

func aliasName(name string) string {
	name = cmp.Or(label(name), "unnamed")
	if strings.HasPrefix(name, "i-") || strings.HasPrefix(name, "mi-") {
		return "_" + name // Many configurations have a block for i-* and mi-*.
	}
	return name
}

// aliasPlace uses the account's number for a profile whose name would have to change, as it might into another's.
func aliasPlace(instance Instance) string {
	account := instance.accountName()
	if label(account) != account {
		account = cmp.Or(instance.Account, label(account))
	}
	return label(instance.Region) + "." + cmp.Or(account, "aws") + openssh.EntryEnding
}
