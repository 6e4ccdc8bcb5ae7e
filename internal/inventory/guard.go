package inventory

import (
	"crypto/sha256"
	"fmt"
)

// Ansible merges the hosts and groups of all its inventories by name, and no inventory sees the others. So each
// inventory records what it means by a name, in the name of a variable: a claim. A merge keeps both variables.
// A host with two claims on one name fails every task, and its id and address cannot be read.

// A template is text that this package wrote for Ansible to render.
type template string

// claim returns the name of the variable which says that name stands for meaning.
func claim(name string, meaning ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", meaning))
	return fmt.Sprintf("ssm_is_%s_%x", name, sum[:6])
}

const (
	// claimedHost is the name under which a host is claimed. Each claimed group has a _ in its name.
	claimedHost = "host"

	// These fail with a message. A play's default filter would hide a value that is merely undefined.
	hostClash template = "{{ undef() | mandatory('merged inventories give this name to different machines: " +
		"use inventory --long-names, or --all') }}"
	noAddress template = "{{ undef() | mandatory('merged inventories give this name to a host and a group, or put " +
		"a host of their own in the group " + everyHost + ": use inventory --long-names, or rename that group') }}"
	groupClash template = "{{ undef() | mandatory('merged inventories give the name ' ~ c[7:-13] ~ " +
		"' to different tags: change one tag, or use one inventory') }}"

	// guard is empty unless names have clashed.
	guard template = "{% set claims = q('varnames', '^ssm_is_') %}" +
		"{% for c in claims if claims | select('match', c[:-12] ~ '.{12}$') | list | length > 1 %}" +
		"{% if c[7:-13] == '" + claimedHost + "' %}" + hostClash + "{% else %}" + groupClash + "{% endif %}" +
		"{% endfor %}" +
		// Another inventory may use this host's name for a group, whose hosts a pattern would then miss.
		"{% if groups[inventory_hostname] | default([]) | select('match', inventory_hostname ~ '[.]') " +
		"| intersect(groups['" + everyHost + "']) %}" + hostClash + "{% endif %}"

	// everyTask is a variable that Ansible renders before each task, whatever the connection, and that projects
	// have no use for. The guard cannot be in ansible_host, which Mitogen does not render.
	everyTask = "ansible_connection_user"
)

// ownGroupPrefix begins the group of one inventory's hosts. The rest is a digest of that inventory.
const ownGroupPrefix = "ssm_inventory_"

// guardOf returns an empty template that runs a host's guard. It names the host, because Ansible renders a delegate's
// variables with those of the host that delegates. The guard takes as long as a short task, so it is left out where
// nothing has been merged. That test uses no filter, since each task would load it anew.
func guardOf(host string) template {
	return template("{{ hostvars['" + host + "'].ssm_id[:0] " +
		"if ''.join(groups).count('" + ownGroupPrefix + "') != 1 and hostvars is defined else '' }}")
}
