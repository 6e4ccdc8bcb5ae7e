package inventory

import (
	"maps"
	"regexp"
	"strings"
)

// Vars are the variables of a host or a group.
type Vars map[string]any

// Set gives a variable a text that is no template. An empty text leaves the variable undefined.
func (v Vars) Set(name, text string) {
	if text != "" {
		v[name] = literal(text)
	}
}

// literal keeps Ansible from rendering text as a template, which would let whoever can tag an instance run commands
// on the controller.
func literal(text string) any {
	if strings.Contains(text, "{") || strings.HasPrefix(text, "#jinja2") {
		return map[string]string{"__ansible_unsafe": text}
	}
	return text
}

var (
	safeInTemplate = regexp.MustCompile(`^[A-Za-z0-9_.:-]+$`)
	// notInKey matches templates, and Ansible's own markers.
	notInKey = regexp.MustCompile(`[{}]|^__`)
)

// vars returns the host's variables. Playbooks depend on these names.
func (h Host) vars() Vars {
	instance := h.Instance
	vars := Vars{claim(claimedHost, instance.ID): true, everyTask: guardOf(h.Name)}
	for name, text := range map[string]string{"ssm_id": instance.ID, "ssm_address": instance.PrivateIP} {
		if safeInTemplate.MatchString(text) {
			vars[name] = template(text) + guard
		} else {
			vars.Set(name, text)
		}
	}
	vars.Set("ansible_host", h.Destination)
	vars.Set("ssm_name", instance.Name)
	vars.Set("ssm_platform", instance.Platform)
	vars.Set("ssm_account", instance.Account)
	vars.Set("ssm_region", instance.Region)
	if len(instance.Tags) > 0 {
		tags := Vars{}
		for key, value := range instance.Tags {
			tags[notInKey.ReplaceAllString(key, "_")] = literal(value)
		}
		vars["ssm_tags"] = tags
	}
	maps.Copy(vars, h.Vars)
	return vars
}
