package bench

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// keyScriptCost is what one run of Instance Connect's script takes on a real instance.
const keyScriptCost = 600 * time.Millisecond

// BenchmarkLogin uses one instance, with the script. sshd runs it only for a key that is not in
// authorized_keys, so the standing key costs nothing there.
func BenchmarkLogin(b *testing.B) {
	const rounds = 7
	f := newField(b, sandbox.Options{Instances: []sandbox.InstanceSpec{{KeyScriptCost: keyScriptCost}}})
	f.Command("ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", f.Path("pushed")).OK()
	login := func(key string, options []string) *rig.Command {
		return f.ssh(contender{options: append([]string{"-oIdentityFile=" + f.Path(key)}, options...)}, "true")
	}

	var oursStanding, officialStanding, oursPushed, officialPushed series
	f.ssh(f.ours, "true").OK() // The first login to a host also pins its key.
	for range rounds {
		oursStanding.add(f, login("standing", f.ours.options).With("SSM_PROXY_KEY_DELIVERY=none"))
		officialStanding.add(f, f.ssh(f.official, "true"))
		f.retireKey()
		oursPushed.add(f, f.ssh(f.ours, "true"))
		push := f.Command("aws", "ec2-instance-connect", "send-ssh-public-key", "--instance-id", f.Instance.ID(),
			"--instance-os-user", sandbox.DefaultUser, "--ssh-public-key", "file://"+f.Path("pushed.pub"))
		officialPushed.add(f, push, login("pushed", f.official.options))
	}
	compare("login, standing key", "s", median(oursStanding.seconds), median(officialStanding.seconds), "0.6 or less")
	compare("login, pushed key", "s", median(oursPushed.seconds), median(officialPushed.seconds), "0.6 or less")
	compare("login, each side's default", "s", median(oursPushed.seconds), median(officialStanding.seconds), "reported")
	fmt.Printf("beyond the script, an ephemeral key costs %.3f s\n",
		median(oursPushed.seconds)-median(oursStanding.seconds)-keyScriptCost.Seconds())
	fmt.Printf("runs of the script in a login: standing %g against %g, pushed %g against %g\n",
		median(oursStanding.scriptRuns), median(officialStanding.scriptRuns),
		median(oursPushed.scriptRuns), median(officialPushed.scriptRuns))
}

// BenchmarkEphemeralKey charges nothing for the script. sshd pads a slow authentication to as much as twice its time,
// by an amount that differs between hosts, and that would hide our own part.
func BenchmarkEphemeralKey(b *testing.B) {
	f := newField(b, sandbox.Options{})
	f.ssh(f.ours, "true").OK()
	var standing, pushed series
	for range 11 {
		own := contender{options: append([]string{"-oIdentityFile=" + f.Path("standing")}, f.ours.options...)}
		standing.add(f, f.ssh(own, "true").With("SSM_PROXY_KEY_DELIVERY=none"))
		f.retireKey()
		pushed.add(f, f.ssh(f.ours, "true"))
	}
	compare("login, ephemeral against standing", "s", median(pushed.seconds), median(standing.seconds),
		"0.1 s more at most")
}

// BenchmarkRepeat is by name, with no user stated.
func BenchmarkRepeat(b *testing.B) {
	f := newField(b, sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "web", KeyScriptCost: keyScriptCost}}})
	config := f.Write("reusing", f.Isolation())
	f.Proxy("setup", "--ssh-config", config, "--reuse").OK()
	var ours, official series
	for range 7 {
		official.add(f, f.ssh(f.official, "true"))
	}
	f.Command("ssh", "-F", config, "web.ssm", "true").OK()
	calls := f.Recording()
	for range 21 {
		ours.add(f, f.Command("ssh", "-F", config, "web.ssm", "true"))
	}
	compare("repeat, on a kept connection", "s", median(ours.seconds), median(official.seconds), "0.15 or less")
	fmt.Printf("  21 repeats made %d calls to AWS\n", len(calls()))
	f.EndKeptConnections()
}

// BenchmarkHundredLogins starts them all at once, each in its own ssh, on ten hosts.
func BenchmarkHundredLogins(b *testing.B) {
	const logins, perSecond = 100, 3
	f := newField(b, sandbox.Options{Instances: slices.Repeat([]sandbox.InstanceSpec{{KeyScriptCost: keyScriptCost}}, 10)})
	f.Limit(sandbox.StartSession, perSecond, perSecond)
	began := time.Now()
	var all []*rig.Command
	for n := range logins {
		all = append(all, f.SSH(sandbox.DefaultUser+"@"+f.Instances()[n%10].ID(), "true").Start())
	}
	for _, login := range all {
		login.OK()
	}
	const quota = float64(logins-perSecond) / perSecond
	compare("100 logins, against the quota", "s", time.Since(began).Seconds(), quota, "1.1 or less")
	compare("  refused calls, against logins", "", float64(len(f.Calls(sandbox.StartSession))-logins), logins, "1 or less")
}

// retireKey makes our next login create and push a new key.
func (f *field) retireKey() { _ = os.Remove(f.Identity + ".retired") }

// series is what each login of one kind cost.
type series struct {
	seconds, scriptRuns []float64
}

// add runs the commands that make up one login.
func (s *series) add(f *field, commands ...*rig.Command) {
	before, _ := f.Instance.KeyScriptRuns()
	var seconds float64
	for _, command := range commands {
		seconds += f.measure(command).seconds
	}
	after, _ := f.Instance.KeyScriptRuns()
	s.seconds = append(s.seconds, seconds)
	s.scriptRuns = append(s.scriptRuns, float64(after-before))
}

// BenchmarkRoundTrips counts by the slope of time against the round trip, in which the CPU's
// share cancels out. Both round trips are long enough to hide the work that runs beside them.
func BenchmarkRoundTrips(b *testing.B) {
	const near, far = 100 * time.Millisecond, time.Second
	cases := []struct {
		name, host, target string
		short, long        milestones
	}{
		{name: "id", target: "13 or fewer"},
		{name: "name", host: "web.ssm", target: "14 or fewer"},
	}
	// The logins mostly wait, so they can share the machine, and then they share its load too.
	var running sync.WaitGroup
	for i := range cases {
		by := &cases[i]
		running.Go(func() { by.short = fastestLogin(b, near, by.host, 20) })
		running.Go(func() { by.long = fastestLogin(b, far, by.host, 4) })
	}
	running.Wait()
	for _, by := range cases {
		short, long := by.short, by.long
		slope := func(from, to time.Duration) float64 { return float64(to-from) / float64(far-near) }
		trips := slope(short.exit, long.exit)
		fmt.Printf("round trips by %-4s %5.1f   target: %s\n", by.name, trips, by.target)
		fmt.Printf("  StartSession arrives after %.1f, the upgrade leaves after %.1f, and %.3f s is not round trips\n",
			slope(short.start, long.start), slope(short.upgrade, long.upgrade), short.exit.Seconds()-trips*near.Seconds())
	}
}

// milestones are times since ssh was started.
type milestones struct {
	start, upgrade, exit time.Duration
}

// fastestLogin takes the best of a few, since other work on the machine can only add time. An
// empty host stands for the instance's id.
func fastestLogin(b *testing.B, rtt time.Duration, host string, logins int) milestones {
	r := rig.New(b, sandbox.Options{RTT: rtt, RealNames: true, Instances: []sandbox.InstanceSpec{{Name: "web"}}})
	r.Setenv("AWS_CA_BUNDLE", r.CAFile())
	f := &field{Rig: r}
	login := r.Login
	if host != "" {
		login = sandbox.DefaultUser + "@" + host
	}
	lastCall := func(op sandbox.Operation) time.Time {
		calls := r.Calls(op)
		return calls[len(calls)-1].Time
	}
	var starts, upgrades, exits []time.Duration
	for range logins { // The first also pins the host key.
		f.retireKey()
		began := time.Now()
		seconds := f.measure(r.SSH("-oCompression=no", login, "true")).seconds
		starts = append(starts, lastCall(sandbox.StartSession).Sub(began))
		upgrades = append(upgrades, lastCall(sandbox.OpenDataChannel).Sub(began))
		exits = append(exits, time.Duration(seconds*float64(time.Second)))
	}
	return milestones{slices.Min(starts), slices.Min(upgrades), slices.Min(exits)}
}
