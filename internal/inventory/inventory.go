package inventory

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// EveryHost is the group of all of an inventory's hosts.
const EveryHost = "ssm"

// Vars are the variables of a host or a group.
type Vars map[string]any

// A Host is one machine.
type Host struct {
	// Name must be a plain word, since it goes into a template.
	Name     string
	Instance target.Target
	// Destination is the name that ssh is given.
	Destination string
	// SharedName, if it is set, is a group for this host and its namesakes.
	SharedName string
	// Labels and Vars are added to those that follow from the instance.
	Labels []Label
	Vars   Vars
}

// A Label is something that the hosts of a group have in common, such as a tag with its value.
type Label struct{ Kind, Value string }

// TagPrefix comes before the key in the Kind of a tag's Label.
const TagPrefix = "tag_"

func (l Label) group() string { return GroupName(l.Kind + "_" + l.Value) }

// An Inventory has hosts and groups, in both of the forms that Ansible reads.
type Inventory struct {
	hosts  map[string]Vars
	groups map[string]*group
	// Split has each name that several labels would have shared, with the groups that they got instead.
	Split map[string]map[Label]string
}

type group struct {
	Hosts []string `json:"hosts"`
	Vars  Vars     `json:"vars,omitempty"`
}

// New groups the hosts. The digest tells apart labels whose groups would have one name.
func New(hosts []Host, digest func(Label) string) Inventory {
	inventory := Inventory{hosts: map[string]Vars{}, groups: map[string]*group{}, Split: map[string]map[Label]string{}}
	// Ansible gives a host's variables to any earlier group of the same name. ssh must not then look that name up.
	inventory.group(EveryHost).Vars["ansible_host"] = hostClash

	members := map[Label][]string{}
	for _, host := range hosts {
		inventory.hosts[host.Name] = host.vars()
		inventory.add(EveryHost, host.Name)
		if host.SharedName != "" {
			inventory.add(host.SharedName, host.Name)
		}
		for _, label := range host.labels() {
			members[label] = append(members[label], host.Name)
		}
	}
	inventory.addLabels(members, digest)
	if windows := inventory.groups["platform_windows"]; windows != nil {
		windows.Vars["ansible_shell_type"] = "powershell"
	}
	return inventory
}

// SetVars gives variables to the group of a label. A project's own outrank those of a group.
func (i Inventory) SetVars(label Label, vars Vars) { maps.Copy(i.group(label.group()).Vars, vars) }

func (i Inventory) group(name string) *group {
	if i.groups[name] == nil {
		i.groups[name] = &group{Hosts: []string{}, Vars: Vars{}}
	}
	return i.groups[name]
}

func (i Inventory) add(name string, hosts ...string) {
	group := i.group(name)
	group.Hosts = append(group.Hosts, hosts...)
}

// addLabels gives each label a group of its own. A name that two labels would share goes to neither,
// since a play that names it could mean either.
func (i Inventory) addLabels(members map[Label][]string, digest func(Label) string) {
	bearers := map[string]int{}
	for label := range members {
		bearers[label.group()]++
	}
	for label, hosts := range members {
		name := label.group()
		if shared := name; bearers[shared] > 1 {
			for bearers[name] > 0 {
				name += "_" + digest(label)
			}
			if i.Split[shared] == nil {
				i.Split[shared] = map[Label]string{}
			}
			i.Split[shared][label] = name
		}
		i.add(name, hosts...)
		// Only one tag gives a name with no more than the two _ of tag_KEY_VALUE.
		if strings.HasPrefix(name, TagPrefix) && strings.Count(name, "_") > 2 {
			i.groups[name].Vars[claim(name, label.Kind, label.Value)] = true
		}
	}
}

func (h Host) labels() []Label {
	facts := h.Instance.Facts
	labels := append(slices.Clone(h.Labels), Label{"platform", facts.Platform})
	for key, value := range facts.Tags {
		labels = append(labels, Label{TagPrefix + key, value})
	}
	return labels
}

var safeInTemplate = regexp.MustCompile(`^[A-Za-z0-9_.:-]+$`)

// vars returns the host's variables. Playbooks depend on these names.
func (h Host) vars() Vars {
	facts := h.Instance.Facts
	vars := Vars{claim(claimedHost, h.Instance.ID): true, everyTask: guardOf(h.Name)}
	for name, text := range map[string]string{"ssm_id": h.Instance.ID, "ssm_address": facts.PrivateIP} {
		if safeInTemplate.MatchString(text) {
			vars[name] = template(text) + guard
		} else {
			vars.Set(name, text)
		}
	}
	vars.Set("ansible_host", h.Destination)
	vars.Set("ssm_name", h.Instance.Name)
	vars.Set("ssm_platform", facts.Platform)
	vars.Set("ssm_account", facts.Account)
	vars.Set("ssm_region", facts.Region)
	if len(facts.Tags) > 0 {
		vars["ssm_tags"] = Tags(facts.Tags)
	}
	maps.Copy(vars, h.Vars)
	return vars
}

// Set gives a variable a text that is no template. An empty text leaves the variable undefined.
func (v Vars) Set(name, text string) {
	if text != "" {
		v[name] = Literal(text)
	}
}

// VarsOf returns what a script prints for --host.
func (i Inventory) VarsOf(host string) Vars {
	if vars, found := i.hosts[host]; found {
		return vars
	}
	return Vars{}
}

// Script returns what a script prints for --list.
func (i Inventory) Script() map[string]any {
	printed := map[string]any{"_meta": map[string]any{"hostvars": i.hosts}}
	for name, group := range i.groups {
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
func (i Inventory) File() map[string]Section {
	file := map[string]Section{}
	for name, group := range i.groups {
		file[name] = Section{Hosts: map[string]Vars{}, Vars: group.Vars}
		for _, host := range group.Hosts {
			file[name].Hosts[host] = Vars{}
		}
	}
	maps.Copy(file[EveryHost].Hosts, i.hosts)
	return file
}
