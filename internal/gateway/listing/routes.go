package listing

import (
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/inventory"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A Client says how ssh is to reach instances. Its fields must need no quoting.
type Client struct {
	// Host and Port are the gateway's.
	Host string
	Port int
	// Suffix ends each alias, so that no instance can take the name of another of the user's hosts.
	Suffix string
	// OSUser, if it is set, keeps only the instances that can be reached as that user.
	OSUser string
	// SignIn has the options that sign a key in, if people do that.
	SignIn []string
}

// A host is an instance that ssh can reach, by a login if there is one and otherwise by a jump.
type host struct {
	Instance
	name   string
	osUser string
	// jumpPort is 0 for a login.
	jumpPort int
}

// hosts names each instance NAME[.ID][.ACCOUNT]. Routes hold ids, so a stale file reaches no other machine.
func (c Client) hosts(instances []Instance) []host {
	var hosts []host
	for n, name := range inventory.HostNames(instances, nameParts) {
		if found, ok := c.routeTo(instances[n]); ok {
			found.name = name
			hosts = append(hosts, found)
		}
	}
	return hosts
}

// reservedName matches a number, which could be read as an address or an account, and an account's group.
var reservedName = regexp.MustCompile(`^(\d+|account_.*)$`)

func nameParts(instance Instance) inventory.NameParts {
	name := label(instance.Name)
	reserved := inventory.IsReserved(name) || reservedName.MatchString(name)
	return inventory.NameParts{Label: name, Reserved: reserved, Place: instance.AccountName}
}

// label can pass neither for an id nor for the jump's alias.
func label(name string) string {
	if name = strings.Trim(inventory.Label(name), "-_"); !target.IsID(name) {
		return name
	}
	return ""
}

func (c Client) routeTo(instance Instance) (found host, ok bool) {
	if osUser, ok := c.chooseUser(instance, instance.osUsers()); ok {
		return host{Instance: instance, osUser: osUser}, true
	}
	var pushed []string
	for _, jump := range instance.Jumps {
		pushed = append(pushed, jump.OSUser)
	}
	if osUser, ok := c.chooseUser(instance, pushed); ok {
		jump := instance.Jumps[slices.Index(pushed, osUser)]
		return host{Instance: instance, osUser: osUser, jumpPort: jump.Port}, true
	}
	// If the gateway pushes no key, the user's own key decides which OS users work.
	if i := slices.Index(pushed, ""); i >= 0 {
		return host{Instance: instance, osUser: c.OSUser, jumpPort: instance.Jumps[i].Port}, true
	}
	return host{}, false
}

// chooseUser prefers the user that the instance's tag or system implies, and then any but root.
func (c Client) chooseUser(instance Instance, allowed []string) (osUser string, ok bool) {
	if c.OSUser != "" || len(allowed) == 0 {
		return c.OSUser, slices.Contains(allowed, c.OSUser)
	}
	if usual, err := instance.DefaultUser(); err == nil && slices.Contains(allowed, usual) {
		return usual, true
	}
	i := slices.IndexFunc(allowed, func(osUser string) bool { return osUser != "root" })
	return allowed[max(i, 0)], true
}

// options returns the lines of ssh's configuration that lead to a host. via is the gateway's name in a ProxyJump.
func (c Client) options(h host, via string) []string {
	if h.jumpPort == 0 {
		return append(address(c.Host, c.Port), "User "+safetext.QuoteSSH(h.osUser+"+"+h.ID))
	}
	options := address(h.ID, h.jumpPort)
	if h.osUser != "" {
		options = append(options, "User "+safetext.QuoteSSH(h.osUser))
	}
	// ssh hands a jump's user name to a shell.
	if target.IsPlainUser(h.osUser) {
		via = h.osUser + "@" + via
	}
	return append(options, "ProxyJump "+via)
}

func address(host string, port int) []string {
	return []string{"HostName " + host, "Port " + strconv.Itoa(port)}
}

// noReuse is for each entry that ends at the gateway. They differ only in their user, so under a ControlPath of the
// user's own with no %r, ssh would send one machine's commands to another.
const noReuse = "ControlPath none"

// SSHConfig has a Host entry for each instance that ssh can reach.
func (c Client) SSHConfig(instances []Instance) string {
	// A jump has an alias too, so that the user's own settings for *.SUFFIX apply to it.
	via := "_jump." + c.Suffix
	entries := []inventory.Entry{{Alias: via, Options: append(address(c.Host, c.Port), noReuse)}}
	if c.SignIn != nil {
		options := slices.Concat(address(c.Host, c.Port), []string{noReuse}, c.SignIn)
		entries = append(entries, inventory.Entry{Alias: "_signin." + c.Suffix, Options: options})
	}
	for _, h := range c.hosts(instances) {
		options := c.options(h, via)
		if h.jumpPort == 0 {
			options = append(options, noReuse)
		}
		entries = append(entries, inventory.Entry{Alias: h.name + "." + c.Suffix, Options: options})
	}
	return strings.Join(inventory.SSHConfig("the gateway's ssh-config", entries), "\n") + "\n"
}

// Inventory has the instances that ssh can reach and that are not stopped.
func (c Client) Inventory(instances []Instance) *inventory.Ansible {
	var hosts []inventory.Host
	for _, h := range c.hosts(instances) {
		if !h.IsStopped() {
			hosts = append(hosts, c.forAnsible(h))
		}
	}
	return inventory.NewAnsible(hosts)
}

func (c Client) forAnsible(h host) inventory.Host {
	options := c.options(h, net.JoinHostPort(c.Host, strconv.Itoa(c.Port)))
	if h.jumpPort == 0 {
		// Where Ansible sees this option, it gives ssh a ControlPath, which displaces one that has no %r.
		options = append(options, "ControlPersist 60s")
	}
	var arguments []string
	for _, option := range options {
		arguments = append(arguments, "-o", safetext.QuoteShell(strings.Replace(option, " ", "=", 1)))
	}
	vars := inventory.Vars{}
	vars.Set("ansible_ssh_common_args", strings.Join(arguments, " "))
	// This is for playbooks to read. It cannot be the route, which Ansible would take for a home folder's name.
	vars.Set("ansible_user", h.osUser)
	if h.jumpPort == 0 {
		// This outranks ansible_user and remote_user, either of which would displace the route.
		vars["ansible_ssh_user"] = ""
		// Ansible then names the socket for the Destination, whatever ansible.cfg says.
		vars["ansible_control_path"] = ""
	}
	var groups []inventory.GroupKey
	if h.AccountName != "" {
		groups = append(groups, inventory.GroupKey{Kind: "account", Value: h.AccountName})
	}
	return inventory.Host{
		Name:     h.name,
		Instance: h.Target,
		// This differs for each machine and OS user, because Ansible names its control sockets for it.
		Destination: inventory.JoinLabels(label(h.osUser), h.ID, c.Suffix),
		Groups:      groups,
		Vars:        vars,
	}
}
