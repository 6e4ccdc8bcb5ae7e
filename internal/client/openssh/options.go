package openssh

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// An Option is one line of ssh_config.
type Option struct {
	Name, Value string
}

// A Route is how ssh gets to instances through this program.
type Route struct {
	Flags         []string      `json:"flags"`    // for connect
	Identity      string        `json:"identity"` // may start with ~/
	DefaultKeys   bool          `json:"default_keys"`
	ResumeTimeout time.Duration `json:"resume_timeout_ns"`

	// OwnKey is whether ssh logs in with a key of the user's, rather than an ephemeral one.
	OwnKey bool `json:"own_key,omitempty"`
	// ForAlias also tells connect the name that was typed.
	ForAlias bool `json:"-"`
}

// NoReuse is for a name that can mean two machines: ssh names a control socket after
// the host, and knows nothing of AWS profiles.
var NoReuse = Option{"ControlPath", "none"}

// Options spells the route out for one installation of ssh and of this program.
func (r Route) Options(ssh Installation, program string) []Option {
	options := []Option{{"ProxyCommand", r.proxyCommand(ssh, program)}}
	if ssh.HasKnownHostsCommand() {
		options = append(options, ssh.LookUpPins(program))
	}
	return slices.Concat(options, r.identities(ssh), Needed(r.OwnKey), tuning(r.ResumeTimeout))
}

// Needed are the options that a login cannot do without, and that people often override under `Host *`.
func Needed(ownKey bool) []Option {
	// An instance's name is in no DNS, so a lookup could only tell others of it, or take time.
	needed := []Option{{"ProxyUseFdpass", "no"}, {"CanonicalizeHostname", "no"}, {"VerifyHostKeyDNS", "no"}}
	if !ownKey {
		needed = append(needed, Option{"PubkeyAuthentication", "yes"})
	}
	return needed
}

// Defeats reports whether the settings override one of the [Needed] options in a way that breaks a login.
func (s Settings) Defeats(needed Option) bool {
	value := s.Get(strings.ToLower(needed.Name))
	switch needed.Name {
	case "ProxyUseFdpass":
		return value == "yes"
	case "CanonicalizeHostname":
		return value == "always" // With yes, ssh leaves a host that has a proxy alone.
	case "PubkeyAuthentication":
		return value == "no" || value == "false"
	}
	return false
}

// LookUpPins returns the option that has ssh check host keys against our pins.
func (ssh Installation) LookUpPins(program string) Option {
	// Here ssh expands no % in the program's path.
	return Option{"KnownHostsCommand", safetext.QuoteSSH(ssh.Spell(program)) + " known-hosts lookup %I %H %t %K"}
}

const aliveInterval = 30 * time.Second

// tuning suits ssh to a slow link that may be away for resumeTimeout.
func tuning(resumeTimeout time.Duration) []Option {
	// Two minutes more, to notice the loss and to catch up after it.
	timeout := resumeTimeout + 2*time.Minute
	return []Option{
		{"ServerAliveInterval", fmt.Sprint(aliveInterval.Seconds())},
		{"ServerAliveCountMax", fmt.Sprint(int64((timeout + aliveInterval - 1) / aliveInterval))},
		{"Compression", "yes"},
	}
}

// identities offers our key first, then those of the user's default keys that exist,
// which IdentitiesOnly would otherwise hide. Without IdentitiesOnly a full agent uses
// up sshd's tries. Used keys that piled up in the agent would do that to other servers.
func (r Route) identities(ssh Installation) []Option {
	options := []Option{{"IdentityFile", safetext.QuoteSSH(escapeTokens(r.Identity))}}
	for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa", "id_ed25519_sk", "id_ecdsa_sk"} {
		if r.DefaultKeys && Exists(ssh.Expand("~/.ssh/"+name)) {
			options = append(options, Option{"IdentityFile", "~/.ssh/" + name})
		}
	}
	options = append(options, Option{"IdentitiesOnly", "yes"})
	if !r.OwnKey {
		options = append(options, Option{"AddKeysToAgent", "no"})
	}
	return options
}

// proxyCommand runs connect with the user, host and port. ssh pastes those in as they
// are and hands the result to a shell. Windows's own ssh uses none.
func (r Route) proxyCommand(ssh Installation, program string) string {
	if ours, _ := ExpandHome(r.Identity); ssh.Expand(r.Identity) != ours {
		// ssh knows of a home folder that this program cannot look up.
		r.Flags = append(slices.Clone(r.Flags), "--identity="+ssh.Expand(r.Identity))
	}
	quote := safetext.QuoteShell
	if ssh.OS == "windows" && (!ssh.FromGit || r.SuitsBothBuilds(program)) {
		quote = quoteWindows
	}
	own, _ := ssh.Builds() // A shell can start a program by this path too.
	words := []string{escapeTokens(quote(own.Spell(program))), "connect"}
	for _, flag := range r.Flags {
		if !safetext.IsPlainWord(flag) {
			flag = escapeTokens(quote(flag))
		}
		words = append(words, flag)
	}
	if r.ForAlias {
		words = append(words, quote("--alias=%n"))
	}
	return strings.Join(append(words, quote("%r@%h"), "%p"), " ")
}

// Reuse are the options that keep a connection for five minutes, if ssh has a ControlPath for it.
func Reuse() []Option { return []Option{{"ControlMaster", "auto"}, {"ControlPersist", "5m"}} }

// ControlPathIn returns the option for a socket in a folder.
func ControlPathIn(dir, name string) Option {
	return Option{"ControlPath", safetext.QuoteSSH(escapeTokens(dir + "/" + name))}
}

// SocketFits reports whether ssh can make a control socket whose path has this length.
func (ssh Installation) SocketFits(length int) bool {
	const added = 17 // ssh first binds to a name with a random ending.
	if ssh.OS == "linux" {
		return length+added <= 107
	}
	return length+added <= 103
}
