package doctor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
)

// ephemeralRSABits is the size of an ephemeral RSA key.
const ephemeralRSABits = 2048

// excludeInstances returns the fix for an option that most often stands under `Host *`.
func excludeInstances(option string) string {
	return fmt.Sprintf("Keep your %s from instances, by writing its Host line as `Host * !i-* !mi-* !*.ssm` "+
		"with a ! for each alias too.", option)
}

// checkOptions finds the options that are sure to stop a login, before one is tried.
func (r sshRoute) checkOptions(options settings.Options) error {
	obstacle := func(option, effect, otherwise string) error {
		return &hint.Error{
			Problem: fmt.Sprintf("ssh's %s, %s, %s", option, r.settings.Get(strings.ToLower(option)), effect),
			Hint:    strings.TrimSpace(excludeInstances(option) + " " + otherwise),
		}
	}
	if hostName := r.settings.Get("hostname"); openssh.IsOurs(strings.ToLower(r.host)) && !openssh.IsOurs(hostName) {
		return obstacle("HostName", "is not an instance's name", "")
	}
	for _, needed := range openssh.Needed(!options.UsesEphemeralKey()) {
		if r.settings.Defeats(needed) {
			return obstacle(needed.Name, "must be "+needed.Value, "Or run `ssm-proxy setup --refresh`.")
		}
	}
	if !options.UsesEphemeralKey() {
		return nil
	}

	algorithm, otherType := "ssh-ed25519", "--key-type rsa"
	if options.KeyType == keys.RSA {
		algorithm, otherType = "rsa-sha2-512", "--key-type ed25519"
	}
	excludes := func(option, wanted string) bool {
		list := r.settings.Get(strings.ToLower(option))
		return list != "" && !slices.Contains(strings.Split(list, ","), wanted)
	}
	bits, _ := strconv.Atoi(r.settings.Get("requiredrsasize"))
	switch {
	case excludes("PreferredAuthentications", "publickey"):
		return obstacle("PreferredAuthentications", "leaves out publickey", "")
	case options.KeyType == keys.RSA && bits > ephemeralRSABits:
		return obstacle("RequiredRSASize", "is more than the ephemeral key's 2048 bits", "Or set up with "+otherType+".")
	}
	for _, option := range []string{"PubkeyAcceptedAlgorithms", "PubkeyAcceptedKeyTypes"} {
		if excludes(option, algorithm) && (options.KeyType != keys.RSA || excludes(option, "rsa-sha2-256")) {
			return obstacle(option, "leaves out the ephemeral key's type", "Or set up with "+otherType+".")
		}
	}
	return nil
}

// sshErrors are what ssh says when an option has stopped a login that works without ssh.
var sshErrors = []struct{ words, option string }{
	{"no matching cipher", "Ciphers"},
	{"no matching MAC", "MACs"},
	{"no matching key exchange", "KexAlgorithms"},
	{"no matching host key type", "HostKeyAlgorithms"},
	{"the host key does not match", "HostKeyAlgorithms"},
	{"Invalid key length", "RequiredRSASize"},
	{"timed out during banner exchange", "ConnectTimeout"},
	{"revoked", "RevokedHostKeys"},
	{"Could not resolve host", "CanonicalizeHostname"},
}

// blamedOption returns the option of the user's that explains what ssh said, or "".
func (r sshRoute) blamedOption(said string, defaults openssh.Settings) string {
	for _, known := range sshErrors {
		name := strings.ToLower(known.option)
		if strings.Contains(said, known.words) && r.settings.Get(name) != defaults.Get(name) {
			return known.option
		}
	}
	return ""
}

// blameConfigured adds to the failure of a check that the value which it tried has come from ssh's configuration.
func blameConfigured(err error, option, value string) error {
	explained := report.Explain(err)
	return &hint.Error{
		Problem: fmt.Sprintf("with ssh's %s %s, %s", option, value, explained.Problem),
		Hint: fmt.Sprintf("If that %s is meant for other hosts: %s Otherwise: %s",
			option, excludeInstances(option), explained.Hint),
	}
}

const hintTooManyKeys = "Keys in the agent go first. Keep your IdentityFile lines from these hosts, as with " +
	"`Host * !i-* !mi-* !*.ssm`, or put `IdentityAgent none` for them at the top of ssh's configuration."

func (r sshRoute) checkIdentity(options settings.Options) error {
	if options.KeyDelivery == keys.NoDelivery {
		return nil
	}
	if !slices.ContainsFunc(r.command.Words, func(word string) bool { return strings.Contains(word, "@") }) {
		return &hint.Error{
			Problem: "the ProxyCommand names no user, so no key is pushed",
			Hint:    "End it with: connect '%r@%h' %p",
		}
	}
	if options.PublicKey != "" {
		return nil
	}
	identity, err := openssh.ExpandHome(options.IdentityFile())
	if err != nil {
		return err
	}
	if !slices.Contains(r.ssh.IdentityFiles(r.settings), identity) {
		return &hint.Error{
			Problem: "ssh does not offer the key " + identity,
			Hint:    "Add it as an IdentityFile, or run `ssm-proxy setup`.",
		}
	}
	stray, err := keys.ReadPublic(identity + ".pub")
	if err != nil {
		return nil
	}
	if key, err := keys.ReadPublic(identity); err != nil || !slices.Equal(key.Marshal(), stray.Marshal()) {
		return &hint.Error{
			Problem: "ssh believes " + identity + ".pub, which is not the key's public half",
			Hint:    "Delete that .pub file.",
		}
	}
	return nil
}
