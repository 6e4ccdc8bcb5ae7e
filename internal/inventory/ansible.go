package inventory

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const (
	// everyHost is the group of all of an inventory's hosts.
	everyHost = "ssm"
	tagPrefix = "tag_"
)

var reservedName = regexp.MustCompile(`^(all|ungrouped|localhost|ssm|(tag|platform)_.*|m?i-[0-9a-f]*)$`)

// IsReserved reports whether a host must not have this name, because it is Ansible's, a group's or an instance's id.
func IsReserved(name string) bool { return reservedName.MatchString(name) }

// A Host is one machine in an Ansible inventory.
type Host struct {
	// Name must be a plain word, since it goes into a template.
	Name     string
	Instance target.Target
	// Destination is the name that ssh is given.
	Destination string
	// SharedName, if it is set, is a group for this host and its namesakes.
	SharedName string
	// Groups and Vars are added to those that follow from the instance.
	Groups []GroupKey
	Vars   Vars
}

func (h Host) groups() []GroupKey {
	keys := append(slices.Clone(h.Groups), GroupKey{"platform", h.Instance.Platform})
	for key, value := range h.Instance.Tags {
		keys = append(keys, GroupKey{tagPrefix + key, value})
	}
	return keys
}

// A GroupKey is what the hosts of a group have in common, such as a tag with its value.
type GroupKey struct{ Kind, Value string }

var notInGroup = regexp.MustCompile(`[^A-Za-z0-9_]`)

// GroupName replaces what a group's name cannot hold.
func GroupName(text string) string { return notInGroup.ReplaceAllString(text, "_") }

func (k GroupKey) name() string { return GroupName(k.Kind + "_" + k.Value) }

// digest tells apart keys that have one name. Playbooks depend on its value.
func (k GroupKey) digest() string {
	sum := sha256.Sum256([]byte(strings.TrimPrefix(k.Kind, tagPrefix) + "\x00" + k.Value))
	return fmt.Sprintf("%x", sum[:4])
}

// Ansible is an inventory, which can be written in both of the forms that Ansible reads.
type Ansible struct {
	// Warnings say which groups were split, and into what.
	Warnings []string

	hosts  map[string]Vars
	groups map[string]*group
}

type group struct {
	Hosts []string `json:"hosts"`
	Vars  Vars     `json:"vars,omitempty"`
}

// NewAnsible groups the hosts.
func NewAnsible(hosts []Host) *Ansible {
	a := &Ansible{hosts: map[string]Vars{}, groups: map[string]*group{}}
	// Ansible gives a host's variables to any earlier group of the same name. ssh must not then look that name up.
	a.group(everyHost).Vars["ansible_host"] = noAddress

	members := map[GroupKey][]string{}
	for _, host := range hosts {
		a.hosts[host.Name] = host.vars()
		a.add(everyHost, host.Name)
		if host.SharedName != "" {
			a.add(host.SharedName, host.Name)
		}
		for _, key := range host.groups() {
			members[key] = append(members[key], host.Name)
		}
	}
	a.addGroups(members)
	if windows := a.groups["platform_windows"]; windows != nil {
		windows.Vars["ansible_shell_type"] = "powershell"
	}
	if len(hosts) > 0 {
		content, _ := json.Marshal(a.Script()) // It has only text, lists and maps.
		a.add(fmt.Sprintf("%s%.6x", ownGroupPrefix, sha256.Sum256(content)), a.groups[everyHost].Hosts...)
	}
	return a
}

// SetVars gives variables to a group. A project's own variables outrank them.
func (a *Ansible) SetVars(key GroupKey, vars Vars) { maps.Copy(a.group(key.name()).Vars, vars) }

func (a *Ansible) group(name string) *group {
	if a.groups[name] == nil {
		a.groups[name] = &group{Hosts: []string{}, Vars: Vars{}}
	}
	return a.groups[name]
}

func (a *Ansible) add(name string, hosts ...string) {
	group := a.group(name)
	group.Hosts = append(group.Hosts, hosts...)
}

// addGroups gives each key a group of its own. A name that two keys would share goes to neither,
// since a play that names it could mean either.
func (a *Ansible) addGroups(members map[GroupKey][]string) {
	count := map[string]int{}
	for key := range members {
		count[key.name()]++
	}
	splits := map[string][]string{}
	for key, hosts := range members {
		name := key.name()
		if shared := name; count[shared] > 1 {
			for count[name] > 0 {
				name += "_" + key.digest()
			}
			tag := strings.TrimPrefix(key.Kind, tagPrefix) + "=" + key.Value
			splits[shared] = append(splits[shared], fmt.Sprintf("%s for %q", name, tag))
		}
		a.add(name, hosts...)
		// A name with only the two _ of tag_KEY_VALUE can come from just one tag, so it needs no claim.
		if strings.HasPrefix(name, tagPrefix) && strings.Count(name, "_") > 2 {
			a.groups[name].Vars[claim(name, key.Kind, key.Value)] = true
		}
	}
	for _, shared := range slices.Sorted(maps.Keys(splits)) {
		slices.Sort(splits[shared])
		a.Warnings = append(a.Warnings, fmt.Sprintf("there is no group %s, since it would hold different tags. Use %s.",
			shared, strings.Join(splits[shared], ", or ")))
	}
}

// VarsOf returns what a script prints for --host.
func (a *Ansible) VarsOf(host string) Vars {
	if vars, found := a.hosts[host]; found {
		return vars
	}
	return Vars{}
}

// Script returns what a script prints for --list.
func (a *Ansible) Script() map[string]any {
	printed := map[string]any{"_meta": map[string]any{"hostvars": a.hosts}}
	for name, group := range a.groups {
		printed[name] = group
	}
	return printed
}

// A Section is a group in an inventory file.
type Section struct {
	Hosts map[string]Vars `json:"hosts"`
	Vars  Vars            `json:"vars,omitempty"`
}

// File returns the inventory as Ansible reads it from a file.
func (a *Ansible) File() map[string]Section {
	file := map[string]Section{}
	for name, group := range a.groups {
		file[name] = Section{Hosts: map[string]Vars{}, Vars: group.Vars}
		for _, host := range group.Hosts {
			file[name].Hosts[host] = Vars{}
		}
	}
	maps.Copy(file[everyHost].Hosts, a.hosts)
	return file
}
