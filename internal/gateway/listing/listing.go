// Package listing adds to package inventory what only the gateway has: logins, ports, and routes through itself.
package listing

import (
	"slices"
	"strconv"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/inventory"
	"github.com/ssm-proxy/ssm-proxy/internal/picker"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// An Instance is one that a user may reach, and the ways in which they may.
type Instance struct {
	inventory.Instance
	Logins []Login
	Ports  []int
	// Jumps are the tunnels that lead to sshd.
	Jumps []Jump

	// MayRequest has the rules that the user may ask for there.
	MayRequest        []string
	IsOnlyRequestable bool
}

// A Login is an OS user as which the gateway logs in for the user.
type Login struct {
	OSUser   string
	Recorded bool
	Browser  bool // the console's terminal may be used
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

// Table has a heading, and a line for each instance. Those that the user may ask for follow, apart.
func Table(instances []Instance) string {
	table := reachable(slices.DeleteFunc(slices.Clone(instances), func(i Instance) bool { return i.IsOnlyRequestable }))
	requestable := slices.DeleteFunc(slices.Clone(instances), func(i Instance) bool { return i.MayRequest == nil })
	if len(requestable) == 0 {
		return table
	}
	rules := func(i Instance) string { return strings.Join(i.MayRequest, ",") }
	return table + "\nYou may ask for these, with: ssh GATEWAY request RULE --for 1h --reason TEXT\n" +
		inventory.Table(requestable, append(inventory.Columns[Instance]("ID", "NAME", "STATE", "ACCOUNT", "REGION"),
			inventory.Column[Instance]{Heading: "RULE", Cell: rules}))
}

func reachable(instances []Instance) string {
	return inventory.Table(instances, append(
		inventory.Columns[Instance]("ID", "NAME", "STATE", "AGENT", "ACCOUNT", "REGION", "ADDRESS"),
		inventory.Column[Instance]{Heading: "LOGIN", Cell: func(i Instance) string { return strings.Join(i.osUsers(), ",") }},
		inventory.Column[Instance]{Heading: "PORTS", Cell: Instance.ports},
	))
}

func (i Instance) ports() string {
	var ports []string
	for _, port := range i.Ports {
		ports = append(ports, strconv.Itoa(port))
	}
	return strings.Join(ports, ",")
}

// JSON is an array with an object for each instance.
func JSON(instances []Instance) (string, error) {
	type record struct {
		inventory.Record
		AccountName string   `json:"account_name"`
		LoginAs     []string `json:"login_as"`
		Ports       []int    `json:"ports"`
		MayRequest  []string `json:"may_request,omitempty"`
	}
	records := []record{}
	for _, i := range instances {
		records = append(records, record{i.Record(), i.AccountName, i.osUsers(), append([]int{}, i.Ports...), i.MayRequest})
	}
	return safetext.JSON(records)
}

// A Menu has a choice for each login. Destinations has the same order as Choices.
type Menu struct {
	Heading      string
	Choices      []picker.Choice
	Destinations []Destination
}

// A Destination is what a choice stands for.
type Destination struct {
	inventory.Instance
	Login
}

// NewMenu leaves stopped instances out, since the gateway does not start them.
func NewMenu(instances []Instance) Menu {
	var menu Menu
	for _, instance := range instances {
		if instance.IsStopped() {
			continue
		}
		for _, login := range instance.Logins {
			menu.Destinations = append(menu.Destinations, Destination{instance.Instance, login})
		}
	}
	menu.Heading, menu.Choices = inventory.Menu(menu.Destinations, slices.Concat(
		[]inventory.Column[Destination]{{Heading: "AS", Cell: func(d Destination) string { return d.OSUser }}},
		inventory.Columns[Destination]("ACCOUNT", "REGION", "ID", "AGENT"),
		[]inventory.Column[Destination]{{Heading: "RECORDED", Cell: Destination.recorded}},
	))
	return menu
}

func (d Destination) recorded() string {
	if d.Recorded {
		return "yes"
	}
	return ""
}
