package main

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

var worlds = flag.Int("worlds", 6, "how many set-ups TestANameMeansOneMachine generates")

const (
	wordsPerWorld = 8
	east, ireland = "us-east-1", "eu-west-1"
)

var accountOf = map[string]string{"prod": sandbox.FleetAccounts[0].ID, "staging": sandbox.FleetAccounts[1].ID}

// namesakes has the same awkward names in two regions of two accounts, but not each name in each place.
func namesakes() (specs []sandbox.InstanceSpec) {
	for a, profile := range []string{"prod", "staging"} {
		for r, region := range []string{east, ireland} {
			add := func(name string, state sandbox.State) {
				specs = append(specs, sandbox.InstanceSpec{
					Name: name, State: state, Account: accountOf[profile], Region: region,
					Tags: map[string]string{"Role": name, "Owner": name + "@example.com"},
				})
			}
			add("bastion", sandbox.Running)
			add("db", []sandbox.State{sandbox.Stopped, sandbox.Running}[r])
			add([]string{"vpn", "vpn." + ireland}[(a+r)%2], sandbox.Running)
			add([]string{"api", "api." + profile}[r], sandbox.Running)
			if a == r {
				add("only", sandbox.Running)
				add("any.bastion", sandbox.Running)
			}
		}
	}
	return specs
}

// A world is one generated laptop.
type world struct {
	*harness
	random  *rand.Rand
	aliases []string
	// usual is the AWS_PROFILE and AWS_REGION of someone who works where ssh is set up to look.
	usual   [2]string
	sockets map[string]string // the machine that each leads to
	story   []string          // how it came about, for a failure's message
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (w *world) chance(oneIn int) bool { return w.random.IntN(oneIn) == 0 }

func (w *world) setUp(flags ...string) {
	args := append([]string{"setup", "--reuse", "--ssh-config", w.sshConfig}, flags...)
	got := w.run(args...)
	w.story = append(w.story, fmt.Sprintf("setup %s: status %d", strings.Join(flags, " "), got.status))
}

// prepend puts blocks of the user's own at the top of ssh's configuration.
func (w *world) prepend(text string) {
	rest, err := os.ReadFile(w.sshConfig)
	w.must(err)
	w.must(os.WriteFile(w.sshConfig, append([]byte(text), rest...), 0o600))
	w.story = append(w.story, text)
}

func (w *world) addAlias(name string) {
	self, err := os.Executable()
	w.must(err)
	id := pick(w.random, w.Instances()...).ID()
	w.prepend(fmt.Sprintf("Host %s\n  %s\n", name, pick(w.random,
		"HostName "+id,
		"HostName bastion.ssm",
		"HostName only."+ireland+".ssm",
		"HostName bastion."+east+".staging.ssm",
		"HostName %h."+ireland+".prod.ssm",
		"HostName bastion\n  ProxyCommand "+self+" connect --profile staging --region "+ireland+" '%r@%h' %p",
		"ProxyCommand env AWS_PROFILE=staging "+self+" connect %r@only %p",
	)))
	w.aliases = append(w.aliases, name)
}

func newWorld(t *testing.T, seed uint64) *world {
	box := sandbox.NewWithoutSSHD(t, sandbox.Options{Instances: namesakes()})
	box.Deny("ssm:StartSession") // That a machine was chosen is all that counts.
	w := &world{harness: newHarness(t, box), random: rand.New(rand.NewPCG(seed, 1)), sockets: map[string]string{}}
	w.useProfiles()
	w.must(os.WriteFile(filepath.Join(filepath.Dir(w.sshConfig), "note"), nil, 0o600))

	w.addAlias(pick(w.random, "bastion", "box"))
	var general []string
	w.usual = [2]string{pick(w.random, "prod", "staging"), pick(w.random, east, ireland)}
	if w.chance(2) {
		general = append(general, "--profile="+w.usual[0])
	}
	if w.chance(2) {
		general = append(general, pick(w.random, "--region="+w.usual[1], "--regions="+east+","+ireland))
	}
	w.setUp(general...)
	switch w.random.IntN(4) {
	case 0:
		w.setUp("--suffix=staging", "--profile=staging")
	case 1:
		w.setUp("--suffix=prod", "--profile=prod", "--region="+ireland)
		w.setUp("--suffix=staging")
	default:
		w.setUp("--all-profiles", "--regions="+ireland)
	}
	w.addAlias(pick(w.random, "db", "late")) // Setup has not seen this one.

	entries := w.run("hosts", "--all").stdout
	file := filepath.Join(filepath.Dir(w.sshConfig), "entries")
	w.must(os.WriteFile(file, []byte(entries), 0o600))
	w.prepend("Include " + file + "\n")
	names := regexp.MustCompile(`(?m)^Host (\S+ssm-host)$`).FindAllStringSubmatch(entries, -1)
	w.aliases = append(w.aliases, pick(w.random, names...)[1])
	return w
}

// A wish is a word, and all else that is said along with it.
type wish struct {
	word, forSSH     string
	flags, variables map[string]string
	ambient          map[string]string
	// profiles and regions are what was stated. A machine that is reached must be in all of them.
	profiles, regions []string
	isBad             bool // Some value is empty or unknown.
}

func (w *world) newWish() wish {
	want := wish{
		flags: map[string]string{}, variables: map[string]string{},
		ambient: map[string]string{"AWS_PROFILE": w.usual[0], "AWS_REGION": w.usual[1]},
	}
	if w.chance(3) {
		want.ambient["AWS_PROFILE"] = pick(w.random, "prod", "staging", "")
		want.ambient["AWS_REGION"] = pick(w.random, east, ireland, "")
	}
	for _, name := range []string{"profile", "region", "suffix"} {
		if !w.chance(6) {
			continue
		}
		value := pick(w.random, "prod", "staging")
		if name == "region" {
			value = pick(w.random, east, ireland)
			want.regions = append(want.regions, value)
		} else {
			want.profiles = append(want.profiles, value)
		}
		if w.chance(4) {
			value, want.isBad = pick(w.random, "", "nonesuch"), true
		}
		pick(w.random, want.flags, want.variables)[name] = value
	}

	if w.chance(3) {
		want.word = pick(w.random, w.aliases...)
		want.forSSH = want.word
		return want
	}
	want.word = pick(w.random, "bastion", "db", "vpn", "vpn."+ireland, "api", "only", "any.bastion", "any.db", "Role=db",
		"Owner=only@example.com", pick(w.random, w.Instances()...).ID())
	if w.chance(4) {
		want.word += "." + pick(w.random, east, ireland)
	}
	if w.chance(3) {
		suffix := pick(w.random, "prod", "staging")
		want.word += "." + suffix + ".ssm"
	} else if w.chance(2) || slices.Contains(w.aliases, want.word) {
		want.word += ".ssm"
	}
	want.forSSH = strings.TrimSuffix(want.word, ".ssm") + ".ssm"
	return want
}

// say sets the environment. Plain ssh takes our flags as variables.
func (w *world) say(want wish, withFlags bool) {
	for name, value := range want.ambient {
		if w.t.Setenv(name, value); value == "" {
			unsetenv(w.t, name)
		}
	}
	for _, name := range []string{"profile", "region", "suffix"} {
		variable := "SSM_PROXY_" + strings.ToUpper(name)
		unsetenv(w.t, variable)
		if value, isSet := want.variables[name]; isSet {
			w.t.Setenv(variable, value)
		} else if value, isSet := want.flags[name]; isSet && withFlags {
			w.t.Setenv(variable, value)
		}
	}
}

// reach returns what each command did with a wish.
func (w *world) reach(want wish) map[string]outcome {
	did := map[string]outcome{}
	if !strings.Contains(want.word, "@") { // ssh would split it there.
		w.say(want, true)
		login := []string{"-F", w.sshConfig, pick(w.random, "", "ec2-user@") + want.forSSH, "true"}
		did["plain ssh"] = w.runProgram("ssh", login...)
		w.checkSocket(did["plain ssh"], w.runProgram("ssh", append([]string{"-G"}, login...)...))
	}

	w.say(want, false)
	var flags []string
	for name, value := range want.flags {
		flags = append(flags, "--"+name+"="+value)
	}
	run := func(command string, args ...string) {
		did[command] = w.run(slices.Concat(strings.Fields(command), flags, args)...)
	}
	run("exec", want.word, "--", "true")
	run("cp", filepath.Join(filepath.Dir(w.sshConfig), "note"), want.word+":")
	run("forward", want.word, "-L", "0:80", "--", "true")
	run("known-hosts forget", want.word)
	forgotten := did["known-hosts forget"]
	forgotten.worked = regexp.MustCompile(`i-[0-9a-f]{17}`).FindAllString(forgotten.stdout, 1)
	did["known-hosts forget"] = forgotten

	// Each of these takes a process or a run of ssh, so they take turns.
	switch w.random.IntN(4) {
	case 0:
		run("ssh", "-F", w.sshConfig, want.word, "true")
	case 1:
		run("shell", want.word)
	case 2:
		run("doctor", "--ssh-config", w.sshConfig, want.forSSH)
	case 3:
		run("doctor --for=exec", want.word)
	}
	return did
}

var controlPath = regexp.MustCompile(`(?m)^controlpath .*`)

// checkSocket fails if ssh would keep connections to two machines at one socket.
func (w *world) checkSocket(login, settings outcome) {
	socket := controlPath.FindString(settings.stdout)
	at := slices.IndexFunc(login.calls, func(call sandbox.Call) bool { return call.Operation == sandbox.StartSession })
	if socket == "" || at < 0 {
		return
	}
	dialled := login.calls[at].Target
	if cmp.Or(w.sockets[socket], dialled) != dialled {
		w.t.Fatalf("%s leads to %s and to %s\n%s", socket, w.sockets[socket], dialled, strings.Join(w.story, "\n"))
	}
	w.sockets[socket] = dialled
}

// check returns whether ssh and a command reached the same machine.
func (w *world) check(want wish, did map[string]outcome) (agreed bool) {
	fail := func(problem string) {
		w.t.Helper()
		var report strings.Builder
		for command, got := range did {
			fmt.Fprintf(&report, "== %s: %v\n", command, got)
		}
		w.t.Fatalf("%s\n%+v\n%s\n%s", problem, want, strings.Join(w.story, "\n"), &report)
	}

	var chosen []string
	for command, got := range did {
		if command != "exec" {
			chosen = append(chosen, got.worked...)
		}
		if want.isBad && len(got.worked) > 0 && command != "known-hosts forget" {
			fail(command + " took an empty or unknown value")
		}
		for _, call := range got.calls {
			if call.Operation != sandbox.StartSession {
				continue
			}
			isOtherAccount := func(profile string) bool { return accountOf[profile] != call.Account }
			isOtherRegion := func(region string) bool { return region != call.Region }
			if slices.ContainsFunc(want.profiles, isOtherAccount) || slices.ContainsFunc(want.regions, isOtherRegion) {
				fail(command + " went beyond what was stated")
			}
		}
	}
	chosen = slices.Compact(slices.Sorted(slices.Values(chosen)))
	if len(chosen) > 1 {
		fail("the word means two machines")
	}

	// exec takes every match of a tag. One that is stopped gets no work.
	switch all := did["exec"].worked; {
	case len(all) == 0 || len(chosen) == 0:
	case !slices.Contains(all, chosen[0]), len(all) > 1 && !strings.Contains(want.word, "="):
		fail("exec took other machines")
	}
	return len(did["plain ssh"].worked) > 0 && len(did["cp"].worked) > 0
}

func TestANameMeansOneMachine(t *testing.T) {
	tools.Need(t, "ssh")
	agreed, refused, sockets := 0, 0, 0
	for seed := range *worlds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, uint64(seed))
			for range wordsPerWorld {
				want := w.newWish()
				did := w.reach(want)
				if w.check(want, did) {
					agreed++
				} else if len(did["cp"].worked) == 0 {
					refused++
				}
			}
			sockets += len(w.sockets)
		})
	}
	// A product that refused everything would pass all the rest.
	total := *worlds * wordsPerWorld
	t.Logf("of %d words, ssh and cp reached the same machine with %d, and cp refused %d", total, agreed, refused)
	if !t.Failed() && (agreed < total/5 || refused == 0 || sockets < *worlds) {
		t.Error("the generator or the product has lost its balance")
	}
}
