package openssh

import (
	"crypto/rsa"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	gossh "golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
)

// How many keys sshd lets a client offer: by default, and under the strictest of the usual baselines.
const (
	MaxAuthTries    = 6
	FewestAuthTries = 2
)

// agentTimeout is for an ssh agent that is stuck, as a forwarded one can be.
const agentTimeout = 3 * time.Second

// CrowdsOutAKey reports whether the configured keys could use up sshd's tries before a later one is offered.
func (s Settings) CrowdsOutAKey() bool {
	files := s.All("identityfile")
	// With none configured ssh lists its defaults, which the first IdentityFile replaces.
	defaults := slices.Contains(files, "~/.ssh/id_ecdsa_sk") && slices.Contains(files, "~/.ssh/id_ed25519_sk")
	return !defaults && len(files) >= FewestAuthTries
}

// IdentityFiles returns the paths of the keys that ssh offers.
func (ssh Installation) IdentityFiles(settings Settings) (paths []string) {
	for _, path := range settings.All("identityfile") {
		path = strings.Replace(path, "%d/", "~/", 1)
		paths = append(paths, ssh.Expand(strings.ReplaceAll(path, "%%", "%")))
	}
	return paths
}

// A Queue is the keys that ssh offers before ours. No option changes that it offers those of its agent first.
type Queue struct {
	Length int
	// StandIn is the first key that is configured for the host, is in the agent, and could be pushed beside ours.
	// It is nil if there is none, or if ours gets its turn under any sshd.
	StandIn gossh.PublicKey
}

// QueueBefore follows ssh's order: the agent's keys that an IdentityFile names, its other keys, and then the files.
func (ssh Installation) QueueBefore(ours string, settings Settings) (queue Queue) {
	files := ssh.IdentityFiles(settings)
	positions := map[string]int{}
	for position, path := range slices.Backward(files) {
		if key := publicHalf(path); key != nil && path != ours {
			positions[string(key.Marshal())] = position
		}
	}
	unnamed := 0
	for _, key := range AgentKeys(ssh.Expand(os.ExpandEnv(settings.Get("identityagent")))) {
		if _, isNamed := positions[string(key.Marshal())]; !isNamed {
			unnamed++
			continue
		}
		delete(positions, string(key.Marshal()))
		if queue.StandIn == nil && queue.Length < MaxAuthTries && canBePushed(key) {
			queue.StandIn = key
		}
		queue.Length++
	}
	if settings.Get("identitiesonly") != "yes" {
		queue.Length += unnamed
	}
	for _, position := range positions {
		if position < slices.Index(files, ours) {
			queue.Length++
		}
	}
	if queue.Length < FewestAuthTries {
		queue.StandIn = nil
	}
	return queue
}

func publicHalf(path string) gossh.PublicKey {
	for _, file := range []string{path + ".pub", path} {
		if key, err := keys.ReadPublic(file); err == nil {
			return key
		}
	}
	return nil
}

// canBePushed reports whether EC2 Instance Connect takes a key.
func canBePushed(key gossh.PublicKey) bool {
	if key.Type() != gossh.KeyAlgoRSA {
		return key.Type() == gossh.KeyAlgoED25519
	}
	bits := key.(gossh.CryptoPublicKey).CryptoPublicKey().(*rsa.PublicKey).N.BitLen()
	return bits == 2048 || bits == 4096
}

// AgentKeys returns the keys of the agent that an IdentityAgent names. An empty one means the environment's.
func AgentKeys(socket string) (held []gossh.PublicKey) {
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
	listed, _ := agent.NewClient(conn).List()
	for _, entry := range listed {
		if key, err := gossh.ParsePublicKey(entry.Blob); err == nil {
			held = append(held, key)
		}
	}
	return held
}
