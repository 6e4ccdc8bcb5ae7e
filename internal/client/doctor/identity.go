package doctor

import (
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
)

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
