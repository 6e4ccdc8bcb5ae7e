package bench

import (
	"crypto/ed25519"
	"encoding/binary"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/process"
)

const (
	loginGrant  = "targets: {tags: {Name: a}}, login: {as: [app]}"
	tunnelGrant = "targets: {tags: {Name: a}}, tunnel: {ports: [22]}"
)

// usersInTeams gives each user a key and one of 100 groups, and each group a rule.
func usersInTeams(users int) string {
	var config strings.Builder
	config.WriteString("users:\n")
	for n := range users {
		public := make(ed25519.PublicKey, ed25519.PublicKeySize)
		binary.BigEndian.PutUint64(public, uint64(n))
		key, _ := ssh.NewPublicKey(public)
		fmt.Fprintf(&config, "  user%05d: {keys: [%s], groups: [team%d]}\n", n, rig.KeyLine(key), n%100)
	}
	config.WriteString("rules:\n")
	for n := range 100 {
		fmt.Fprintf(&config, "  - {name: r%d, groups: [team%[1]d], %s}\n", n, []string{loginGrant, tunnelGrant}[n%2])
	}
	return config.String()
}

// usersWithOwnRules gives each user a group and a rule.
func usersWithOwnRules(users int) string {
	var config strings.Builder
	config.WriteString("users:\n")
	for n := range users {
		fmt.Fprintf(&config, "  user%05d: {groups: [g%[1]d]}\n", n)
	}
	config.WriteString("rules:\n")
	for n := range users {
		fmt.Fprintf(&config, "  - {name: r%d, groups: [g%[1]d], %s}\n", n, []string{loginGrant, tunnelGrant}[n%2])
	}
	return config.String()
}

// configCost is the CPU time of each use of a configuration, and the peak memory after a start and a reload.
type configCost struct{ check, start, reload, peakMB float64 }

func costOfConfig(b *testing.B, config string) (cost configCost) {
	r := rig.New(b, sandbox.Options{})
	g := r.NewGateway("gateway", config)
	check := r.Command(filepath.Join(rig.BinDir(b), "ssm-gatewayd"), "check", "--config", g.ConfigFile)
	check.Stdout = io.Discard
	check.OK()
	cost.check = (check.ProcessState.UserTime() + check.ProcessState.SystemTime()).Seconds()

	g.Serve()
	r.EachProcess("ssm-gatewayd", func(p process.Process) {
		cost.start = cpuSeconds(p)
		g.Reload(config)
		cost.reload = cpuSeconds(p) - cost.start
		cost.peakMB = memoryMB(p, "VmHWM")
	})
	rig.Contains(b, g.Err.String(), "reloaded the configuration")
	return cost
}

// BenchmarkGatewayConfig compares a file with one of a quarter of its users. A quadratic cost has a ratio of 16.
func BenchmarkGatewayConfig(b *testing.B) {
	const users, target = 49_000, "about 4"
	for name, config := range map[string]func(int) string{"teams": usersInTeams, "own rules": usersWithOwnRules} {
		var costs []configCost
		for _, count := range []int{users, users / 4} {
			b.Run(fmt.Sprint(name, " ", count), func(b *testing.B) { costs = append(costs, costOfConfig(b, config(count))) })
		}
		if len(costs) < 2 {
			continue
		}
		large, small := costs[0], costs[1]
		compare("49,000 users in "+name+": check", "CPU s", large.check, small.check, target)
		compare("  start", "CPU s", large.start, small.start, target)
		compare("  reload", "CPU s", large.reload, small.reload, target)
		compare("  peak memory", "MB", large.peakMB, small.peakMB, "4 at most")
	}
}
