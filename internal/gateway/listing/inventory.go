package listing

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/inventory"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// Inventory has the instances that ssh can reach and that are not stopped.
func (c Client) Inventory(instances []Instance) inventory.Inventory {
	var hosts []inventory.Host
	for _, h := range c.hosts(instances) {
		if !h.IsStopped() {
			hosts = append(hosts, c.forAnsible(h))
		}
	}
	return inventory.New(hosts, func(label inventory.Label) string {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q", label))
		return fmt.Sprintf("%x", sum[:4])
	})
}

func (c Client) forAnsible(h host) inventory.Host {
	var arguments []string
	for _, option := range c.options(h, c.address()) {
		arguments = append(arguments, "-o", safetext.QuoteShell(option.Name+"="+option.Value))
	}
	vars := inventory.Vars{}
	vars.Set("ansible_ssh_common_args", strings.Join(arguments, " "))
	vars.Set("ssm_region", h.Region)
	// This is for playbooks to read. It cannot be the route, which Ansible would take for a home folder's name.
	vars.Set("ansible_user", h.osUser)
	if h.jumpPort == 0 {
		// This outranks ansible_user and remote_user, either of which would displace the route.
		vars["ansible_ssh_user"] = ""
	}
	var labels []inventory.Label
	if h.Account != "" {
		labels = append(labels, inventory.Label{Kind: "account", Value: h.Account})
	}
	return inventory.Host{
		Name:     h.name,
		Instance: h.Target,
		// This differs for each machine and OS user, because Ansible names its control sockets for it.
		Destination: join(label(h.osUser), h.ID, c.Suffix),
		Labels:      labels,
		Vars:        vars,
	}
}
