// Package fleet presents the instances of one account or of many to people, scripts and Ansible.
package fleet

import (
	"io"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// listed is an element of `list --json`. Scripts depend on these names.
type listed struct {
	ID         string            `json:"id"`
	Name       string            `json:"name"`
	State      string            `json:"state"`
	Platform   string            `json:"platform"`
	Address    string            `json:"address"`
	PrivateDNS string            `json:"private_dns"`
	Agent      string            `json:"agent"`
	Account    string            `json:"account"`
	Profile    string            `json:"profile"`
	Region     string            `json:"region"`
	Zone       string            `json:"zone"`
	System     string            `json:"system"`
	Type       string            `json:"type"`
	Image      string            `json:"image"`
	Launched   string            `json:"launched"`
	Age        string            `json:"age"`
	Host       string            `json:"host"`
	Tags       map[string]string `json:"tags"`
}

func listedFrom(instance Instance) listed {
	facts := instance.Facts
	if facts.Tags == nil {
		facts.Tags = map[string]string{}
	}
	var launched string
	if !facts.Launched.IsZero() {
		launched = facts.Launched.UTC().Format(time.RFC3339)
	}
	return listed{
		ID:         instance.ID,
		Name:       instance.Name,
		State:      facts.State,
		Platform:   facts.Platform,
		Address:    facts.PrivateIP,
		PrivateDNS: facts.PrivateDNS,
		Agent:      facts.Agent,
		Account:    facts.Account,
		Profile:    instance.Profile,
		Region:     facts.Region,
		Zone:       facts.Zone,
		System:     facts.System,
		Type:       facts.Type,
		Image:      facts.Image,
		Launched:   launched,
		Age:        age(facts.Launched, time.Now()),
		Host:       instance.Host(),
		Tags:       facts.Tags,
	}
}

// WriteJSON writes an array with an object for each instance.
func WriteJSON(out io.Writer, instances []Instance) error {
	all := []listed{}
	for _, instance := range instances {
		all = append(all, listedFrom(instance))
	}
	encoded, err := safetext.JSON(all)
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, encoded)
	return err
}

// IDs returns a target for each instance. That is its id, which is found wherever it is. But an
// id of the old, short kind can be in two regions, so among several places it comes with its own.
func (l Listing) IDs() []string {
	var ids []string
	for _, instance := range l.Instances {
		if !target.IsUniqueID(instance.ID) && len(l.Places) > 1 {
			ids = append(ids, instance.Host())
		} else {
			ids = append(ids, instance.ID)
		}
	}
	return ids
}
