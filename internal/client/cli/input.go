package cli

import (
	"context"
	"fmt"
	"os"
	"regexp"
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

// Sources read what [settings.Resolve] needs: the environment, the set-up, ssh's configuration and AWS's files.
type Sources struct {
	// Flags are those on the command line.
	Flags settings.Flags
	// SSH, if it is not nil, has the options of the ssh that will run. Its configuration is then the only one.
	SSH *openssh.CommandLine

	blocks    func() ([]settings.Block, error)
	profiles  func() []awsconfig.ProfileSummary
	redirects map[string]openssh.Redirects
}

// NewSources reads each file when it is first needed, and only once.
func NewSources(flags settings.Flags) *Sources {
	return &Sources{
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
func (s *Sources) Blocks() ([]settings.Block, error) { return s.blocks() }

// Profiles returns those of AWS's files.
func (s *Sources) Profiles() []awsconfig.ProfileSummary { return s.profiles() }

// Input has all but what ssh says of the destination.
func (s *Sources) Input(use settings.Use, destination target.Destination) (in settings.Input, err error) {
	in = settings.Input{Use: use, Flags: s.Flags, Destination: destination, Environment: map[string]string{}}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		// Windows has no case in these names, and other systems have none of ours in lower case.
		if value, isSet := os.LookupEnv(strings.ToUpper(name)); isSet {
			in.Environment[strings.ToUpper(name)] = value
		}
	}
	if use != settings.ToRecord {
		in.Profiles = s.profiles()
		in.Blocks, err = s.blocks()
	}
	return in, err
}

// Settings returns those for a destination, whose host may be empty.
func (s *Sources) Settings(
	ctx context.Context, use settings.Use, destination target.Destination,
) (settings.Settings, error) {
	in, err := s.Input(use, destination)
	if err != nil {
		return settings.Settings{}, err
	}
	if use == settings.ForSSH {
		isSet := func(name string) bool { return in.Environment[name] != "" }
		if slices.ContainsFunc(settings.PlaceVariables(), isSet) {
			_, _, in.FromConfig = openssh.Parent(ctx)
		}
	}
	// What ssh gives its ProxyCommand has been through the configuration already.
	if use != settings.ForSSH || !openssh.IsOurs(strings.ToLower(destination.Host)) {
		if in.SSH, err = s.askSSH(ctx, destination.Host); err != nil {
			return settings.Settings{}, err
		}
	}
	return settings.Resolve(in)
}

// IsSSHHost reports whether ssh takes a word for a host's name.
var IsSSHHost = regexp.MustCompile(`^\w[\w.:=+-]*$`).MatchString

// askSSH returns nil unless a line of the user's own may make the host an alias, or choose its account.
func (s *Sources) askSSH(ctx context.Context, host string) (*settings.SSHHost, error) {
	if !IsSSHHost(host) {
		return nil, nil
	}
	var answer *settings.SSHHost
	var answeredBy string
	for _, line := range s.commandLines() {
		file := line.Value('F')
		if _, known := s.redirects[file]; !known {
			redirects, err := openssh.ReadRedirects(file)
			if err != nil {
				return nil, err
			}
			s.redirects[file] = redirects
		}
		if !s.redirects[file].MayApplyTo(host) {
			continue
		}
		ssh, err := openssh.Find(ctx)
		if err != nil {
			return nil, err
		}
		line.Destination = host
		stated, err := ssh.StatedSettings(ctx, line)
		if err != nil {
			return nil, err
		}
		said := HostOf(stated)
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

func (s *Sources) commandLines() []openssh.CommandLine {
	if s.SSH != nil && s.SSH.Has('F') {
		return []openssh.CommandLine{{Before: []string{"-F", s.SSH.Value('F')}}}
	}
	lines := []openssh.CommandLine{{}}
	for _, config := range slices.Compact(slices.Sorted(slices.Values(setup.OtherConfigs(statedir.Default())))) {
		lines = append(lines, openssh.CommandLine{Before: []string{"-F", config}})
	}
	return lines
}

// HostOf takes what bears on our settings from ssh's.
func HostOf(stated openssh.Settings) settings.SSHHost {
	host := settings.SSHHost{
		HostName:     stated.Get("hostname"),
		User:         stated.Get("user"),
		ProxyCommand: stated.Get("proxycommand"),
		ProxyJump:    stated.Get("proxyjump"),
	}
	if port, err := target.ParsePort(stated.Get("port")); err == nil && port != target.SSHPort {
		host.Port = port
	}
	return host
}
