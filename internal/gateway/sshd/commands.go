package sshd

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/listing"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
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

// commands returns listingCommands. The one that is run fills the request in.
func (r *listingRequest) commands() []*cobra.Command {
	list := &cobra.Command{Use: "list", Short: "Show the instances that you may reach", Example: "  ssh GATEWAY list"}
	list.Flags().BoolVar(&r.asJSON, "json", false, "print JSON, for scripts")
	sshConfig := &cobra.Command{
		Use: "ssh-config", Short: "Print a Host entry for each of your instances",
		Example: "  ssh GATEWAY ssh-config > ~/.ssh/gateway.conf",
	}
	inventory := &cobra.Command{
		Use: "inventory", Short: "Print your instances as an inventory for Ansible",
		Example: "  ssh GATEWAY inventory > hosts.json",
	}
	inventory.Flags().BoolVar(&r.forScript, "list", false, "print what an inventory script does, and not a file")
	for _, flags := range []*pflag.FlagSet{sshConfig.Flags(), inventory.Flags()} {
		flags.Func("address", "the gateway's `HOST[:PORT]`, if not its public_address", r.setAddress)
		flags.StringVar(&r.suffix, "suffix", "gateway", "the `ending` of each name that ssh is given")
		flags.StringVar(&r.osUser, "user", "", "log in as this OS `user`, where several are allowed")
	}
	commands := []*cobra.Command{list, sshConfig, inventory}
	for _, command := range commands {
		command.Args, command.RunE = usage.Arguments(0, 0), r.accept
	}
	return commands
}

func (r *listingRequest) accept(cmd *cobra.Command, _ []string) error {
	switch {
	case !validSuffix.MatchString(r.suffix):
		return usage.Error(cmd, errors.New("a suffix has lower-case letters, digits, . and -"))
	case r.osUser != "" && !policy.IsOSUser(r.osUser):
		return usage.Error(cmd, errors.New("--user is not an OS user's name"))
	}
	r.command = cmd.Name()
	return nil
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
func (m *menu) runListing(session *sshconn.PendingSession, asked access.Channel, words []string) error {
	var wanted listingRequest
	if text, status := m.parse(words, wanted.commands()); wanted.command == "" {
		printLines(session, text, status)
		return nil
	}
	session.Begin()
	release, err := m.access.TakeListing(asked)
	if err != nil {
		return err
	}
	defer release()
	instances, complete, err := m.access.List(asked, session.Warn)
	if err != nil {
		return err
	}
	if !complete && wanted.command == "inventory" {
		// Ansible would take a saved part for the whole.
		session.Exit(statusFailed)
		return nil
	}
	text, err := m.render(session, wanted, instances)
	if err != nil {
		return err
	}
	if session.Print(text) != nil || !complete {
		session.Exit(statusFailed)
		return nil
	}
	session.Exit(0)
	return nil
}

func (m *menu) render(
	session *sshconn.PendingSession, wanted listingRequest, instances []listing.Instance,
) (string, error) {
	if wanted.asJSON {
		return listing.JSON(instances)
	}
	if wanted.command == "list" {
		return listing.Table(instances), nil
	}
	address := m.ownAddress(session, wanted.address)
	client := listing.Client{Host: address.Host, Port: address.Port, Suffix: wanted.suffix, OSUser: wanted.osUser}
	if wanted.command == "ssh-config" {
		client.SignIn = signInOptions(m.access.Config().SSO)
		return client.SSHConfig(instances), nil
	}
	ansible := client.Inventory(instances)
	for _, warning := range ansible.Warnings {
		session.Warn(warning)
	}
	if wanted.forScript {
		return safetext.JSON(ansible.Script())
	}
	return safetext.JSON(ansible.File())
}

// signInOptions fail if another program has the redirect's port, since that would get the redirect.
func signInOptions(sso *policy.SSO) []string {
	if sso == nil {
		return nil
	}
	options := []string{"User " + policy.SignInRoute}
	if sso.Flow == policy.Device {
		return options
	}
	return append(options, fmt.Sprint("LocalForward ", sso.RedirectPort, " ", policy.RedirectTarget),
		"ExitOnForwardFailure yes")
}

// ownAddress is how the client reaches the gateway, which SSH does not tell a server. An address with
// no port takes the next best one's. The socket's is a balancer's if that sends a PROXY header.
func (m *menu) ownAddress(session *sshconn.PendingSession, stated value.Address) value.Address {
	public := m.access.Config().PublicAddress
	socket, _ := value.ParseAddress(m.conn.LocalAddr().String())
	if public.Host != "" {
		public.Port = cmp.Or(public.Port, target.SSHPort)
	}
	address := value.Address{
		Host: cmp.Or(stated.Host, public.Host, socket.Host),
		Port: cmp.Or(stated.Port, public.Port, socket.Port),
	}
	if stated.Host == "" && public.Host == "" {
		const format = "this takes the gateway to be %s, port %d. If you reach it otherwise, add --address HOST:PORT."
		session.Warn(fmt.Sprintf(format, address.Host, address.Port))
	}
	return address
}
