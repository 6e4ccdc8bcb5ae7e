// Package sources reads what [settings.Resolve] needs: the environment, the set-up, ssh's configuration
// and AWS's files.
package sources

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/setup"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A Reader gives one command its settings.
type Reader struct {
	// Flags are those on the command line.
	Flags settings.Flags
	// SSH, if it is not nil, has the options of the ssh that will run. Its configuration is then the only one.
	SSH *openssh.CommandLine

	blocks    func() ([]settings.Block, error)
	profiles  func() []awsconfig.ProfileSummary
	redirects map[string]openssh.Redirects
}

// New reads each file when it is first needed, and only once.
func New(flags settings.Flags) *Reader {
	return &Reader{
		Flags:  flags,
		blocks: sync.OnceValues(readBlocks),
		profiles: sync.OnceValue(func() []awsconfig.ProfileSummary {
			profiles, _ := awsconfig.Profiles() // Getting credentials fails alike, and says why.
			return profiles
		}),
		redirects: map[string]openssh.Redirects{},
	}
}

func readBlocks() (blocks []settings.Block, err error) {
	recorded, err := setup.AllBlocks(statedir.Default())
	for _, block := range recorded {
		flags := settings.ParseFlags(block.Route.Flags)
		blocks = append(blocks, settings.Block{Suffix: block.Suffix, Flags: flags, File: block.File})
	}
	return blocks, err
}

// Blocks returns what setup has recorded.
func (r *Reader) Blocks() ([]settings.Block, error) { return r.blocks() }

// Profiles returns the profiles in AWS's files.
func (r *Reader) Profiles() []awsconfig.ProfileSummary { return r.profiles() }

// Input returns every source except what ssh's configuration says of the destination.
func (r *Reader) Input(use settings.Use, destination target.Destination) (in settings.Input, err error) {
	in = settings.Input{Use: use, Flags: r.Flags, Destination: destination, Environment: map[string]string{}}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		// Windows has no case in these names, and other systems have none of ours in lower case.
		if value, isSet := os.LookupEnv(strings.ToUpper(name)); isSet {
			in.Environment[strings.ToUpper(name)] = value
		}
	}
	if use != settings.ToRecord {
		in.Profiles = r.profiles()
		in.Blocks, err = r.blocks()
	}
	return in, err
}

// Settings returns the settings for a destination, whose host may be empty.
func (r *Reader) Settings(
	ctx context.Context, use settings.Use, destination target.Destination,
) (settings.Settings, error) {
	in, err := r.Input(use, destination)
	if err != nil {
		return settings.Settings{}, err
	}
	if use == settings.ForSSH {
		isSet := func(name string) bool { return in.Environment[name] != "" }
		if slices.ContainsFunc(settings.PlaceVariables(), isSet) {
			_, _, in.FromConfig = openssh.Parent()
		}
	}
	// What ssh gives its ProxyCommand has been through the configuration already.
	if use != settings.ForSSH || !openssh.IsOurs(strings.ToLower(destination.Host)) {
		if in.SSH, err = r.askSSH(ctx, destination); err != nil {
			return settings.Settings{}, err
		}
	}
	return settings.Resolve(in)
}

// ToReach returns the settings of a command that reaches a [USER@]TARGET by itself.
func (r *Reader) ToReach(ctx context.Context, word string) (settings.Settings, error) {
	destination, err := target.ParseDestination(word)
	if err != nil {
		return settings.Settings{}, err
	}
	return r.Settings(ctx, settings.ToReach, destination)
}

// askSSH returns nil unless a line of the user's own may make the host an alias, or choose its account.
func (r *Reader) askSSH(ctx context.Context, destination target.Destination) (*settings.SSHHost, error) {
	host := destination.Host
	if !openssh.IsHostName(host) {
		return nil, nil
	}
	var answer *settings.SSHHost
	var answeredBy string
	for _, file := range r.configs() {
		if _, known := r.redirects[file]; !known {
			redirects, err := openssh.ReadRedirects(file)
			if err != nil {
				return nil, err
			}
			r.redirects[file] = redirects
		}
		if !r.redirects[file].MayApplyTo(host) {
			continue
		}
		ssh, err := openssh.Find(ctx)
		if err != nil {
			return nil, err
		}
		stated, err := ssh.StatedSettings(ctx, r.commandLine(file, destination))
		if err != nil {
			return nil, err
		}
		said := settings.HostOf(stated)
		if file == "" {
			file = "ssh's own"
		}
		if answer != nil && !answer.LeadsLike(said) {
			return nil, &hint.Error{
				Problem: fmt.Sprintf("%s means one thing in %s, and another in %s", host, answeredBy, file),
				Hint:    "Make the two agree, or name the machine in another way.",
			}
		}
		answer, answeredBy = &said, file
	}
	return answer, nil
}

// commandLine has all that a Match can test, such as the user.
func (r *Reader) commandLine(file string, destination target.Destination) openssh.CommandLine {
	line := openssh.CommandLineFor(file, destination.Host)
	if destination.User != "" {
		line.Before = append(line.Before, "-l", destination.User)
	}
	if r.SSH != nil {
		line.Before = slices.Concat(r.SSH.Before, line.Before, r.SSH.After)
	}
	return line
}

// configs returns the ssh configurations to ask about a host, where "" is ssh's own.
func (r *Reader) configs() []string {
	if r.SSH != nil && r.SSH.Has('F') {
		return []string{r.SSH.Value('F')}
	}
	others := setup.OtherConfigs(statedir.Default())
	return append([]string{""}, slices.Compact(slices.Sorted(slices.Values(others)))...)
}
