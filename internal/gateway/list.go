package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/spf13/pflag"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/listing"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

var listingCommands = []string{"list", "ssh-config", "inventory"}

// These are the exit statuses of the gateway's own commands.
const (
	statusFailed = 1
	statusUsage  = 2
)

// A listingRequest is one of listingCommands, with its flags.
type listingRequest struct {
	command   string
	asJSON    bool
	forScript bool
	address   value.Address
	suffix    string
	osUser    string
}

var validSuffix = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,62}$`)

// parseListing returns the usage along with any error.
func parseListing(words []string) (asked listingRequest, usage string, err error) {
	asked.command = words[0]
	flags := pflag.NewFlagSet(asked.command, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	if asked.command == "list" {
		flags.BoolVar(&asked.asJSON, "json", false, "print JSON")
	} else {
		flags.Func("address", "the gateway's `HOST[:PORT]`, as you reach it", asked.setAddress)
		flags.StringVar(&asked.suffix, "suffix", "gateway", "the `ending` of each name that ssh is given")
		flags.StringVar(&asked.osUser, "user", "", "log in as this `account`, where several are allowed")
	}
	if asked.command == "inventory" {
		flags.BoolVar(&asked.forScript, "list", false, "print what an inventory script does, and not a file")
	}
	usage = "Usage: ssh GATEWAY " + asked.command + " [flags]\n" + flags.FlagUsages()

	err = flags.Parse(words[1:])
	switch {
	case err != nil:
		return asked, usage, err
	case flags.NArg() > 0:
		return asked, usage, fmt.Errorf("%s takes no arguments", asked.command)
	case flags.Changed("suffix") && !validSuffix.MatchString(asked.suffix):
		return asked, usage, errors.New("a suffix has lower-case letters, digits, . and -")
	case asked.osUser != "" && !policy.IsOSUser(asked.osUser):
		return asked, usage, errors.New("--user is not an account's name")
	}
	return asked, usage, nil
}

func (r *listingRequest) setAddress(text string) error {
	address, ok := value.ParseAddress(text)
	if !ok {
		return errors.New("expected HOST or HOST:PORT")
	}
	r.address = address
	return nil
}

// runListing prints what it can. It exits with a failure if there may be more.
func (l *lobby) runListing(v *visit, asked sshRequest, words []string) error {
	v.begin()
	wanted, usage, err := parseListing(words)
	if errors.Is(err, pflag.ErrHelp) {
		_ = v.print(v.channel, usage)
		v.exit(0)
		return nil
	}
	if err != nil {
		v.warn(safetext.Printable(err.Error()))
		_ = v.print(v.channel.Stderr(), usage)
		v.exit(statusUsage)
		return nil
	}
	release, err := l.takeListing(asked)
	if err != nil {
		return err
	}
	defer release()
	instances, complete, err := l.list(v, asked)
	if err != nil {
		return err
	}
	if !complete && wanted.command == "inventory" {
		// Ansible would take a saved part for the whole.
		v.exit(statusFailed)
		return nil
	}
	text, err := l.render(v, wanted, instances)
	if err != nil {
		return err
	}
	if v.print(v.channel, text) != nil || !complete {
		v.exit(statusFailed)
		return nil
	}
	v.exit(0)
	return nil
}

func (l *lobby) render(v *visit, wanted listingRequest, instances []listing.Instance) (string, error) {
	if wanted.asJSON {
		return listing.JSON(instances)
	}
	if wanted.command == "list" {
		return listing.Table(instances), nil
	}
	address := l.ownAddress(v, wanted.address)
	client := listing.Client{Host: address.Host, Port: address.Port, Suffix: wanted.suffix, OSUser: wanted.osUser}
	if wanted.command == "ssh-config" {
		return client.SSHConfig(instances), nil
	}
	ansible := client.Inventory(instances)
	for _, warning := range ansible.Warnings {
		v.warn(warning)
	}
	if wanted.forScript {
		return safetext.JSON(ansible.Script())
	}
	return safetext.JSON(ansible.File())
}

// ownAddress is how the client reaches the gateway, which SSH does not tell a server. An address with
// no port takes the next best one's. The socket's is a balancer's if that sends a PROXY header.
func (l *lobby) ownAddress(v *visit, stated value.Address) value.Address {
	public := l.config().PublicAddress
	socket, _ := value.ParseAddress(l.client.conn.LocalAddr().String())
	if public.Host != "" {
		public.Port = cmp.Or(public.Port, target.SSHPort)
	}
	address := value.Address{
		Host: cmp.Or(stated.Host, public.Host, socket.Host),
		Port: cmp.Or(stated.Port, public.Port, socket.Port),
	}
	if stated.Host == "" && public.Host == "" {
		v.warn(fmt.Sprintf("this takes the gateway to be %s, port %d. If you reach it otherwise, add --address HOST:PORT.",
			address.Host, address.Port))
	}
	return address
}

func (l *lobby) takeListing(asked sshRequest) (release func(), err error) {
	release, ok := l.authorizer.cloud.listings.take(l.client.identity.User)
	if !ok {
		return nil, l.auditor.deny(asked, "too many listings or menus; try again shortly")
	}
	return release, nil
}

// list returns the instances that the user may reach, and warns of each scope that may have more.
func (l *lobby) list(v *visit, asked sshRequest) (instances []listing.Instance, complete bool, err error) {
	identity := l.client.identity
	if err := l.auditor.openChannel(asked); err != nil {
		return nil, false, err
	}
	lookup := l.authorizer.lookup(l.config().InstanceRules(identity))
	matches, failures := lookup.list(l.life.ctx)
	incomplete := map[string]bool{}
	for _, failure := range failures {
		summary := "cannot list the instances in " + lookup.describe(failure.Scope)
		v.warn(l.auditor.failLookup(asked, summary, failure.Err).Error() + ".")
		incomplete[lookup.config.AccountName(failure.Scope)] = true
	}
	for _, found := range matches {
		instance := describeMatch(found, identity)
		instance.AccountName = lookup.config.AccountName(found.instance.Scope)
		instance.Region = lookup.regionOf(found.instance.Scope)
		instance.PartialListing = incomplete[instance.AccountName]
		instances = append(instances, instance)
	}
	listing.Sort(instances)
	return instances, len(failures) == 0, nil
}

func describeMatch(found match, identity policy.Identity) listing.Instance {
	instance := listing.Instance{Ports: found.rules.Ports(identity)}
	instance.Target = found.instance.Target
	for _, osUser := range found.rules.OSUsers() {
		recorded := found.rules.LoginsAs(osUser).DemandRecording()
		instance.Logins = append(instance.Logins, listing.Login{OSUser: osUser, Recorded: recorded})
	}
	for _, port := range instance.Ports {
		osUsers, isSSH := found.rules.PushedAt(port)
		if isSSH && len(osUsers) == 0 {
			instance.Jumps = append(instance.Jumps, listing.Jump{Port: port})
		}
		for _, osUser := range osUsers {
			instance.Jumps = append(instance.Jumps, listing.Jump{Port: port, OSUser: osUser})
		}
	}
	return instance
}
