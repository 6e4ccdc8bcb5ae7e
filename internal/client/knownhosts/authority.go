package knownhosts

import (
	"bytes"
	"context"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/process"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

const maxKnownHostsSize = 64 << 20

// hasKnownAuthority reports whether key is a certificate whose signer is a @cert-authority in
// ssh's own files. Whether the certificate is good for the host is then for ssh to judge.
func hasKnownAuthority(ctx context.Context, host string, key ssh.PublicKey) (bool, error) {
	certificate, ok := key.(*ssh.Certificate)
	if !ok {
		return false, nil
	}
	installation, err := openssh.Find(ctx)
	if err != nil {
		return false, nil
	}
	settings, _ := installation.SettingsFor(ctx, callerArguments(host)...)
	own, global := settings.Get("userknownhostsfile"), settings.Get("globalknownhostsfile")
	for _, path := range slices.Concat(listedFiles(installation, own), listedFiles(installation, global)) {
		content, err := bounded.ReadFile(path, maxKnownHostsSize)
		if errors.Is(err, bounded.ErrTooLarge) {
			return false, err
		}
		for line := range bytes.Lines(content) {
			if !bytes.Contains(line, []byte("@cert-authority")) {
				continue
			}
			marker, _, authority, _, _, err := ssh.ParseKnownHosts(line)
			if err == nil && marker == "cert-authority" && bytes.Equal(authority.Marshal(), certificate.SignatureKey.Marshal()) {
				return true, nil
			}
		}
	}
	return false, nil
}

// leaveToSSH is for a key that cannot be pinned. It fails unless ssh will check the key by its own files.
func leaveToSSH(ctx context.Context, host string, cause error) error {
	if checksForItself(ctx, host) {
		return nil
	}
	return &hint.Error{
		Problem: cause.Error() + ", and ssh would accept any key",
		Hint: "Set SSM_PROXY_STATE_DIR to a folder that can be written, " +
			"or put the key in known_hosts and set StrictHostKeyChecking yes.",
	}
}

func checksForItself(ctx context.Context, host string) bool {
	installation, err := openssh.Find(ctx)
	if err != nil {
		return false
	}
	settings, _ := installation.SettingsFor(ctx, callerArguments(host)...)
	switch settings.Get("stricthostkeychecking") {
	case "true", "ask":
		return true
	case "accept-new":
		// Unless ssh can save the key, each login is a first one.
		first := listedFiles(installation, settings.Get("userknownhostsfile"))[0]
		return first != "none" && canAppendTo(first)
	}
	return false
}

func canAppendTo(path string) bool {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

// callerArguments returns those of the ssh that runs us, where the system shows them.
func callerArguments(host string) []string {
	arguments := process.Arguments(process.CallerID())
	if len(arguments) < 2 {
		return []string{"--", host}
	}
	return arguments[1:]
}

var pathStart = regexp.MustCompile(`^([/\\~]|[A-Za-z]:|__PROGRAMDATA__)`)

// listedFiles splits a list from ssh -G, which does not quote a path that has spaces. A word belongs to
// the path before it, unless it starts as a path does, or that path is a file already.
func listedFiles(installation openssh.Installation, list string) (paths []string) {
	isFile := func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && !info.IsDir()
	}
	for word := range strings.SplitSeq(list, " ") {
		if last := len(paths) - 1; last >= 0 && !pathStart.MatchString(word) && !isFile(paths[last]) {
			paths[last] += " " + word
		} else {
			paths = append(paths, installation.Expand(word))
		}
	}
	return paths
}
