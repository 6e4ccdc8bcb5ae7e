package fleet

import (
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/inventory"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Table returns a heading and a line for each instance, with a column for each of the tags.
func Table(instances []Instance, withAccount bool, tags []string) string {
	headings := []string{"ID", "NAME", "STATE", "PLATFORM", "ADDRESS", "AGENT"}
	if withAccount {
		headings = append(headings, "ACCOUNT")
	}
	columns := inventory.Columns[Instance](append(headings, "ZONE", "TYPE", "AGE", "SYSTEM")...)
	for _, key := range tags {
		columns = append(columns, inventory.TagColumn[Instance](key))
	}
	return inventory.Table(instances, columns)
}

// record is an element of `list --json`. Scripts depend on these names.
type record struct {
	inventory.Record
	PrivateDNS string `json:"private_dns"`
	Profile    string `json:"profile"`
	Zone       string `json:"zone"`
	System     string `json:"system"`
	Type       string `json:"type"`
	Image      string `json:"image"`
	Launched   string `json:"launched"`
	Age        string `json:"age"`
	Host       string `json:"host"`
}

// JSON returns an array with an object for each instance.
func JSON(instances []Instance) (string, error) {
	records := []record{}
	for _, i := range instances {
		var launched string
		if !i.Launched.IsZero() {
			launched = i.Launched.UTC().Format(time.RFC3339)
		}
		records = append(records, record{
			Record: i.Record(), PrivateDNS: i.PrivateDNS, Profile: i.Profile, Zone: i.Zone, System: i.System,
			Type: i.Type, Image: i.Image, Launched: launched, Age: i.Age(), Host: i.Host(),
		})
	}
	return safetext.JSON(records)
}

// IDs returns a line with each instance's id. An 8-digit id is unique only in its region, so in a listing of several
// places it is written with its region and suffix.
func (l Listing) IDs() string {
	var ids strings.Builder
	for _, instance := range l.Instances {
		if !target.IsUniqueID(instance.ID) && len(l.Places) > 1 {
			ids.WriteString(instance.Host() + "\n")
		} else {
			ids.WriteString(instance.ID + "\n")
		}
	}
	return ids.String()
}
