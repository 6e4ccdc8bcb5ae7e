package doctor

import (
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh/agent"

	"github.com/ssm-proxy/ssm-proxy/internal/cli/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/openssh"
	"github.com/ssm-proxy/ssm-proxy/sshkeys"
)

const hintTooManyKeys = "Keys in the agent go first. Keep your IdentityFile lines from these hosts, as with " +
	"`Host * !i-* !mi-* !*.ssm`, or put `IdentityAgent none` for them at the top of ssh's configuration."

func (r sshRoute) identityFiles() (paths []string) {
	for _, path := range r.settings.All("identityfile") {
		path = strings.Replace(path, "%d/", "~/", 1)
		paths = append(paths, r.ssh.Expand(strings.ReplaceAll(path, "%%", "%")))
	}
	return paths
}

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
	if !slices.Contains(r.identityFiles(), identity) {
		return &hint.Error{
			Problem: "ssh does not offer the key " + identity,
			Hint:    "Add it as an IdentityFile, or run `ssm-proxy setup`.",
		}
	}
	stray, err := sshkeys.ReadPublicKey(identity + ".pub")
	if err != nil {
		return nil
	}
	if key, err := sshkeys.ReadPublicKey(identity); err != nil || !slices.Equal(key.Marshal(), stray.Marshal()) {
		return &hint.Error{
			Problem: "ssh believes " + identity + ".pub, which is not the key's public half",
			Hint:    "Delete that .pub file.",
		}
	}
	return nil
}

// keysBeforeOurs follows ssh's order: the keys that the agent holds, and then the files.
func (r sshRoute) keysBeforeOurs(options settings.Options) int {
	if !options.UsesEphemeralKey() {
		return 0
	}
	inAgent := r.agentKeys()
	var earlier []string
	if r.settings.Get("identitiesonly") != "yes" {
		earlier = slices.Clone(inAgent)
	}
	ours, _ := openssh.ExpandHome(options.IdentityFile())
	files := r.identityFiles()
	for position, path := range files {
		key, err := sshkeys.ReadPublicKey(path)
		if err != nil || path == ours {
			continue
		}
		if blob := string(key.Marshal()); slices.Contains(inAgent, blob) || position < slices.Index(files, ours) {
			earlier = append(earlier, blob)
		}
	}
	slices.Sort(earlier)
	return len(slices.Compact(earlier))
}

// agentKeys returns the public keys in the agent that ssh would use, in wire form.
func (r sshRoute) agentKeys() (blobs []string) {
	socket := r.ssh.Expand(os.ExpandEnv(r.settings.Get("identityagent")))
	switch socket {
	case "none":
		return nil
	case "", "SSH_AUTH_SOCK":
		socket = os.Getenv("SSH_AUTH_SOCK")
	}
	conn, err := net.DialTimeout("unix", socket, agentTimeout)
	if err != nil {
		return nil
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(agentTimeout))
	keys, _ := agent.NewClient(conn).List()
	for _, key := range keys {
		blobs = append(blobs, string(key.Blob))
	}
	return blobs
}
