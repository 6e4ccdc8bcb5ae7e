package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/openssh"
	"github.com/ssm-proxy/ssm-proxy/proxy"
	"github.com/ssm-proxy/ssm-proxy/sshkeys"
)

const hintSetup = "Run `ssm-proxy setup`; or use `ssm-proxy ssh`, which needs no configuration."

var (
	hostAsTyped = regexp.MustCompile(`^(m?i-[0-9a-f]+|[\w.=-]+\.ssm)$`)
	plainName   = regexp.MustCompile(`^\w[\w.=-]*$`)
	// shellWord matches one word with its quotes, as setup writes them.
	shellWord = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|\\.|[^\s'"\\])+`)
	quoting   = regexp.MustCompile(`'([^']*)'|"([^"]*)"|\\(.)`)
)

func (d *Doctor) checkSSH(ctx context.Context) (string, error) {
	host := "i-0123456789abcdef0"
	if target := d.Destination.Target; hostAsTyped.MatchString(target) {
		host = target
	} else if plainName.MatchString(target) {
		host = target + ".ssm"
	}
	ssh, err := openssh.Find(ctx)
	if err != nil {
		return "", err
	}
	settings, err := ssh.Settings(ctx, d.SSHConfig, host)
	if err != nil {
		return "", err
	}
	d.Destination.User = cmp.Or(d.Destination.User, settings.Get("user"))
	if port, err := strconv.Atoi(settings.Get("port")); err == nil {
		d.port = port
	}

	var words []string
	for _, word := range shellWord.FindAllString(settings.Get("proxycommand"), -1) {
		words = append(words, strings.ReplaceAll(quoting.ReplaceAllString(word, "$1$2$3"), "%%", "%"))
	}
	if !slices.Contains(words, "connect") {
		return "", &proxy.Error{Problem: fmt.Sprintf("ssh does not use ssm-proxy for %s", host), Hint: hintSetup}
	}
	if _, err := exec.LookPath(words[0]); err != nil {
		return "", &proxy.Error{Problem: fmt.Sprintf("the ProxyCommand runs %s, which is not there", words[0]), Hint: hintSetup}
	}
	d.adoptFlags(words)
	if err := checkIdentity(d.Client.Options, settings, words); err != nil {
		return "", err
	}
	if settings.Get("knownhostscommand") == "" {
		return fmt.Sprintf("%s uses ssm-proxy for %s, without host-key pins", ssh, host), nil
	}
	return fmt.Sprintf("%s uses ssm-proxy for %s", ssh, host), nil
}

// adoptFlags makes the later checks go the way that ssh would, where the user has
// not said otherwise.
func (d *Doctor) adoptFlags(words []string) {
	o, defaults := &d.Client.Options, client.Defaults()
	adopt(words, "--profile", &o.Profile, defaults.Profile)
	adopt(words, "--region", &o.Region, defaults.Region)
	adopt(words, "--suffix", &o.Suffix, defaults.Suffix)
	adopt(words, "--identity", &o.Identity, defaults.Identity)
	adopt(words, "--key-type", &o.KeyType, sshkeys.Ed25519)
	adopt(words, "--public-key", &o.PublicKey, defaults.PublicKey)
	adopt(words, "--key-delivery", &o.KeyDelivery, defaults.KeyDelivery)
	adopt(words, "--document", &o.Document, defaults.Document)
	adopt(words, "--messages-endpoint", &o.MessagesEndpoint, defaults.MessagesEndpoint)
	adopt(words, "--post-quantum", &o.PostQuantum, defaults.PostQuantum)
}

func adopt[T ~string](words []string, flag string, option *T, unset T) {
	for i, word := range words {
		value, ok := strings.CutPrefix(word, flag+"=")
		if word == flag && i+1 < len(words) {
			value, ok = words[i+1], true
		}
		if ok && *option == unset {
			*option = T(value)
		}
	}
}

func checkIdentity(options client.Options, settings openssh.Settings, words []string) error {
	if options.KeyDelivery == login.NoDelivery {
		return nil
	}
	if !slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, "@") }) {
		return &proxy.Error{Problem: "the ProxyCommand names no user, so no key is pushed", Hint: "End it with: connect '%r@%h' %p"}
	}
	if options.PublicKey != "" {
		return nil
	}
	identity, err := openssh.ExpandHome(options.IdentityFile())
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(settings.All("identityfile"), func(path string) bool {
		path, _ = openssh.ExpandHome(strings.ReplaceAll(path, "%%", "%"))
		return path == identity
	}) {
		return &proxy.Error{Problem: "ssh does not offer the key " + identity, Hint: "Add it as an IdentityFile, or run `ssm-proxy setup`."}
	}
	if stray, err := sshkeys.ReadPublicKey(identity + ".pub"); err == nil {
		if key, err := sshkeys.ReadPublicKey(identity); err != nil || !slices.Equal(key.Marshal(), stray.Marshal()) {
			return &proxy.Error{Problem: "ssh believes " + identity + ".pub, which is not the key's public half", Hint: "Delete that .pub file."}
		}
	}
	return nil
}
