// Package inventory presents a fleet as a table, JSON, a menu, ssh's configuration or an Ansible inventory, for the
// client and the gateway. Whoever can tag an instance chooses its name, so names and tags are only ever text here.
package inventory

import "github.com/ssm-proxy/ssm-proxy/internal/target"

// An Instance is a listed machine.
type Instance struct {
	target.Target
	// AccountName is what the user calls the instance's account. It may be empty.
	AccountName string
	// PartialListing is set if a failed call may have hidden another machine with the same name.
	PartialListing bool
}

// A Record has the fields of `list --json` that the client and the gateway share. Scripts depend on their names.
type Record struct {
	ID       string            `json:"id"`
	Name     string            `json:"name"`
	State    string            `json:"state"`
	Platform string            `json:"platform"`
	Address  string            `json:"address"`
	Agent    string            `json:"agent"`
	Account  string            `json:"account"`
	Region   string            `json:"region"`
	Tags     map[string]string `json:"tags"`
}

// Record returns the instance's shared JSON fields.
func (i Instance) Record() Record {
	if i.Tags == nil {
		i.Tags = map[string]string{}
	}
	return Record{
		ID: i.ID, Name: i.Name, State: i.State, Platform: i.Platform, Address: i.PrivateIP,
		Agent: i.Agent, Account: i.Account, Region: i.Region, Tags: i.Tags,
	}
}
