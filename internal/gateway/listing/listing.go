// Package listing writes the instances that a user may reach, for people, scripts, ssh and Ansible.
// Whoever can tag an instance chooses its name, so names and tags are never more than text here.
package listing

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/picker"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// An Instance is one that a user may reach, and the ways in which they may.
type Instance struct {
	target.Target
	// Account is the configuration's name for the instance's account. It may be empty.
	Account string
	Region  string
	// MayHaveNamesakes is set if a part of the account could not be listed.
	MayHaveNamesakes bool

	Logins []Login
	Ports  []int
	// Jumps are the tunnels that lead to sshd.
	Jumps []Jump
}

// A Login ends at the gateway.
type Login struct {
	OSUser   string
	Recorded bool
}

// A Jump is a tunnel to sshd. OSUser is empty if no key is pushed.
type Jump struct {
	Port   int
	OSUser string
}

func (i Instance) osUsers() []string {
	osUsers := []string{}
	for _, login := range i.Logins {
		osUsers = append(osUsers, login.OSUser)
	}
	return osUsers
}

// Sort orders instances by name, and namesakes by where they are.
func Sort(instances []Instance) {
	slices.SortFunc(instances, func(a, b Instance) int {
		return cmp.Or(
			cmp.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)),
			cmp.Compare(a.Account, b.Account),
			cmp.Compare(a.Region, b.Region),
			cmp.Compare(a.ID, b.ID),
		)
	})
}

// Table has a heading, and a line for each instance.
func Table(instances []Instance) string {
	rows := [][]string{{"ID", "NAME", "STATE", "AGENT", "ACCOUNT", "REGION", "ADDRESS", "LOGIN", "PORTS"}}
	for _, instance := range instances {
		var ports []string
		for _, port := range instance.Ports {
			ports = append(ports, strconv.Itoa(port))
		}
		facts := instance.Facts
		rows = append(rows, []string{
			instance.ID, instance.Name, facts.State, facts.Agent, cmp.Or(instance.Account, facts.Account),
			instance.Region, facts.PrivateIP, strings.Join(instance.osUsers(), ","), strings.Join(ports, ","),
		})
	}
	return safetext.Table(rows)
}

// listed is an element of `list --json`. Scripts depend on these names.
type listed struct {
	ID          string            `json:"id"`
	Name        string            `json:"name"`
	State       string            `json:"state"`
	Platform    string            `json:"platform"`
	Address     string            `json:"address"`
	Agent       string            `json:"agent"`
	Account     string            `json:"account"`
	AccountName string            `json:"account_name"`
	Region      string            `json:"region"`
	Tags        map[string]string `json:"tags"`
	LoginAs     []string          `json:"login_as"`
	Ports       []int             `json:"ports"`
}

// JSON is an array with an object for each instance.
func JSON(instances []Instance) (string, error) {
	all := []listed{}
	for _, instance := range instances {
		facts := instance.Facts
		if facts.Tags == nil {
			facts.Tags = map[string]string{}
		}
		all = append(all, listed{
			ID:          instance.ID,
			Name:        instance.Name,
			State:       facts.State,
			Platform:    facts.Platform,
			Address:     facts.PrivateIP,
			Agent:       facts.Agent,
			Account:     facts.Account,
			AccountName: instance.Account,
			Region:      instance.Region,
			Tags:        facts.Tags,
			LoginAs:     instance.osUsers(),
			Ports:       append([]int{}, instance.Ports...),
		})
	}
	return safetext.JSON(all)
}

// A Menu has a choice for each login. Its slices are in step.
type Menu struct {
	Heading      string
	Choices      []picker.Choice
	Destinations []Destination
}

// A Destination is what a choice stands for.
type Destination struct {
	OSUser string
	ID     string
}

// NewMenu leaves stopped instances out, since the gateway does not start them.
func NewMenu(instances []Instance) Menu {
	var menu Menu
	rows := [][]string{{"NAME", "AS", "ACCOUNT", "REGION", "ID", "AGENT", "RECORDED"}}
	for _, instance := range instances {
		if instance.IsStopped() {
			continue
		}
		facts := instance.Facts
		details := []string{safetext.Printable(facts.PrivateIP)}
		for _, key := range slices.Sorted(maps.Keys(facts.Tags)) {
			details = append(details, safetext.Printable(key+"="+facts.Tags[key]))
		}
		for _, login := range instance.Logins {
			recorded := ""
			if login.Recorded {
				recorded = "yes"
			}
			rows = append(rows, []string{
				safetext.Shorten(instance.Name), login.OSUser, instance.Account, instance.Region,
				instance.ID, facts.Agent, recorded,
			})
			menu.Choices = append(menu.Choices, picker.Choice{Details: strings.Join(details, "  ")})
			menu.Destinations = append(menu.Destinations, Destination{OSUser: login.OSUser, ID: instance.ID})
		}
	}
	lines := strings.Split(safetext.Table(rows), "\n")
	menu.Heading = lines[0]
	for n := range menu.Choices {
		menu.Choices[n].Row = lines[n+1]
	}
	return menu
}
