// Package inventory writes Ansible inventories, for the client and the gateway. Names and tags stay plain text.
package inventory

import (
	"encoding/json"
	"regexp"
	"strings"
)

// Literal is text that Ansible must not take for a template: whoever can tag an
// instance could otherwise run commands on the controller.
type Literal string

// MarshalJSON implements [json.Marshaler].
func (l Literal) MarshalJSON() ([]byte, error) {
	if !strings.Contains(string(l), "{") && !strings.HasPrefix(string(l), "#jinja2") {
		return json.Marshal(string(l))
	}
	return json.Marshal(struct {
		Text string `json:"__ansible_unsafe"`
	}{string(l)})
}

// notInKey matches templates, and Ansible's own markers.
var notInKey = regexp.MustCompile(`[{}]|^__`)

// Tags returns tags as the value of a variable.
func Tags(tags map[string]string) map[string]Literal {
	safe := map[string]Literal{}
	for key, value := range tags {
		safe[notInKey.ReplaceAllString(key, "_")] = Literal(value)
	}
	return safe
}

var notInGroup = regexp.MustCompile(`[^A-Za-z0-9_]`)

// GroupName replaces what a group's name cannot hold.
func GroupName(text string) string { return notInGroup.ReplaceAllString(text, "_") }
