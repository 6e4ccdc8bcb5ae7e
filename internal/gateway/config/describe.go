package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
)

// Describe says what a user may do, and how, with a line for each grant.
func (c *Config) Describe(id policy.Identity) []string {
	var lines []string
	for _, rule := range append(c.RulesFor(id.AsIfRecent()), c.Requestable(id)...) {
		lines = append(lines, describeRule(rule, id)...)
	}
	if len(lines) > 0 {
		for _, deny := range c.DeniesFor(id) {
			lines = append(lines, "not do that where the deny "+deny.Name+" applies")
		}
	}
	if c.IsApprover(id) {
		lines = append(lines, "approve others' requests: ssh GATEWAY requests")
	}
	if c.MayAudit(id) {
		lines = append(lines, "see every connection, command and recording: ssh GATEWAY history --help")
	}
	if c.MayOperate(id) {
		lines = append(lines, "end anyone's connections: ssh GATEWAY disconnect USER")
	}
	if len(lines) > 0 && c.Console != nil && !c.IsWorkload(id.User) {
		lines = append(lines, "use the web console: ssh GATEWAY console")
	}
	return lines
}

// Grants says what a rule grants, with no commands.
func Grants(r *policy.Rule) []string {
	plain := *r
	plain.Approval = nil
	lines := describeRule(&plain, policy.Identity{})
	for i, line := range lines {
		lines[i] = commandInLine.ReplaceAllString(line, "$1")
	}
	return lines
}

var commandInLine = regexp.MustCompile(`: ssh [^#]*?( #|$)`)

// SSHTo returns what leads ssh to the gateway, under a user name that may be empty.
func (c *Config) SSHTo(user string) string {
	if user != "" {
		user += "@"
	}
	if port := c.PublicAddress.Port; port != 0 && port != target.SSHPort {
		user = fmt.Sprintf("-p %d %s", port, user)
	}
	return user + cmp.Or(c.PublicAddress.Host, "GATEWAY")
}

// SignInCommand returns the command that signs a key in: a person's, or else a job's.
func (c *Config) SignInCommand(isJob bool) string {
	switch to := c.SSHTo(policy.SignInRoute); {
	case isJob || c.SSO == nil:
		return "ssh " + to + " token <FILE"
	case c.SSO.Flow == policy.Device:
		return "ssh " + to
	default:
		return fmt.Sprintf("ssh -L %d:%s %s", c.SSO.RedirectPort, policy.RedirectTarget, to)
	}
}

// describeRule says what a rule grants, within the limits of any certificate, with a line for each grant.
func describeRule(r *policy.Rule, id policy.Identity) []string {
	var lines []string
	if r.Login != nil {
		lines = append(lines, describeLogin(r, id))
	}
	if r.Tunnel == nil || !id.Permits("port-forwarding") {
		return lines
	}
	for _, port := range r.Tunnel.Ports {
		lines = append(lines, describeTunnel(r, port))
	}
	for _, host := range r.Tunnel.RemoteHosts {
		line := fmt.Sprintf("tunnel to %s: ssh -N -L %d:%s GATEWAY", host, host.Port, host)
		lines = append(lines, annotate(r, line, "through "+describeInstances(r)))
	}
	return lines
}

// annotate puts details in a comment, so that the command before it can still be copied with them.
func annotate(r *policy.Rule, line string, notes ...string) string {
	if r.Accounts != nil {
		notes = append(notes, "in account "+strings.Join(r.Accounts, " or "))
	} else if r.Role != "" {
		notes = append(notes, "in account "+r.AWSAccount())
	}
	if !r.Expires.At.IsZero() {
		notes = append(notes, "until "+r.Expires.String())
	}
	if r.SignedInWithin > 0 {
		notes = append(notes, fmt.Sprintf("within %s of a sign-in", r.SignedInWithin))
	}
	if r.Request != "" {
		notes = append(notes, "by request "+r.Request)
	}
	if r.NeedsApproval() {
		line = "ask to " + line
		notes = append(notes, fmt.Sprintf("first: ssh GATEWAY request %s --for %s --reason TEXT", r.Name, r.Approval.Max))
	}
	if len(notes) == 0 {
		return line
	}
	return line + "  # " + strings.Join(notes, "; ")
}

func describeLogin(r *policy.Rule, id policy.Identity) string {
	where := describeInstances(r)
	if r.Login.Record {
		where += ", recorded"
	}
	if r.Login.RecordInput {
		where += " with all input"
	}
	var notes []string
	if r.SSHPort != target.SSHPort {
		notes = append(notes, fmt.Sprintf("on port %d", r.SSHPort))
	}
	if kinds := forwardingKinds(policy.Rules{r}.Terms(id).Forwards); len(kinds) > 0 {
		notes = append(notes, "with "+strings.Join(kinds, " and ")+" forwarding")
	}
	if r.Login.Browser {
		notes = append(notes, "also in the console")
	}
	notes = append(notes, transportNotes(r)...)
	osUsers := r.Login.As
	line := fmt.Sprintf("log in as %s to %s: ssh %s+INSTANCE@GATEWAY", strings.Join(osUsers, " or "), where, osUsers[0])
	return annotate(r, line, notes...)
}

func describeTunnel(r *policy.Rule, port value.Port) string {
	command := fmt.Sprintf("ssh -N -L %d:INSTANCE:%d GATEWAY", port, port)
	var notes []string
	if r.IsSSHPort(port) {
		osUser := "USER"
		if len(r.Tunnel.PushKeyFor) > 0 {
			osUser = r.Tunnel.PushKeyFor[0]
			notes = append(notes, "pushes the key for "+strings.Join(r.Tunnel.PushKeyFor, " or "))
		}
		if r.Unrecorded {
			notes = append(notes, "unrecorded")
		}
		notes = append(notes, transportNotes(r)...)
		command = fmt.Sprintf("ssh -J %s@GATEWAY -p %d %s@INSTANCE", osUser, port, osUser)
	}
	return annotate(r, fmt.Sprintf("tunnel to port %d of %s: %s", port, describeInstances(r), command), notes...)
}

func describeInstances(r *policy.Rule) string {
	if r.Region == "" {
		return describeTargets(r.Targets)
	}
	return describeTargets(r.Targets) + " in " + r.Region
}

// forwardingKinds names the forwarding that is granted.
func forwardingKinds(f policy.Forwards) []string {
	var kinds []string
	add := func(granted bool, kind string) {
		if granted {
			kinds = append(kinds, kind)
		}
	}
	add(f.Agent, "agent")
	add(f.X11, "X11")
	add(f.Local, "local")
	add(f.Remote, "remote")
	return kinds
}

func describeTargets(t policy.Targets) string {
	text := "instances"
	if t.IDs != nil {
		text = strings.Join(t.IDs, " or ")
	}
	if len(t.Tags) > 0 {
		text += " tagged " + describePairs(t.Tags)
	}
	return text
}

func describePairs(values map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, key+"="+values[key])
	}
	return strings.Join(pairs, " and ")
}

// transportNotes says nothing of a plain session.
func transportNotes(r *policy.Rule) []string {
	if r.Transport == transport.Endpoint {
		return []string{"through an Instance Connect Endpoint, for an hour at most"}
	}
	if r.Transport != transport.Bond {
		return nil
	}
	note := "over a bond"
	if r.Sessions != 0 {
		note += fmt.Sprintf(" of up to %d sessions", r.Sessions)
	}
	if r.BondPort != 0 {
		note += fmt.Sprintf(" to port %d", r.BondPort)
	}
	return []string{note}
}
