package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// An SSHHost is what ssh would use for a host name. What its configuration does not state is empty.
type SSHHost struct {
	HostName, User          string
	Port                    int
	ProxyCommand, ProxyJump string
}

// HostOf takes what bears on our settings from ssh's.
func HostOf(stated openssh.Settings) SSHHost {
	host := SSHHost{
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

// An alias is a word that stands for another target.
type alias struct {
	host, user string
	port       int
	source     source
	// isRouted says that the source has all the flags that ssh would use.
	isRouted bool
	// isEntry marks a name that `hosts` prints, which can be nothing else.
	isEntry bool
}

// followSSH returns the alias that the word is, or else the flags that ssh has for it. It may be neither.
func followSSH(in Input) (*alias, *source, error) {
	word := in.Destination.Host
	found := &alias{
		host:    in.SSH.HostName,
		user:    in.SSH.User,
		port:    in.SSH.Port,
		source:  source{name: "ssh's alias " + word},
		isEntry: strings.HasSuffix(strings.ToLower(word), openssh.EntryEnding),
	}
	command, isOurs := openssh.ParseProxyCommand(in.SSH.ProxyCommand, openssh.Tokens{
		Host: in.SSH.HostName, Alias: word,
		User: cmp.Or(in.SSH.User, unstatedUser), Port: cmp.Or(in.SSH.Port, target.SSHPort),
	})
	// What a wrapper or another proxy does to the account cannot be known from here.
	isOpaque := in.SSH.ProxyCommand+in.SSH.ProxyJump != ""
	if isOurs {
		var err error
		if isOpaque, err = found.readCommand(command); err != nil {
			return nil, nil, err
		}
	}

	isItself := strings.EqualFold(found.host, word)
	switch {
	case !isOurs && (isItself || !openssh.IsOurs(found.host)):
		return nil, nil, nil
	case in.Use == ForSSH && isItself:
		return nil, nil, nil // That ProxyCommand is this very command.
	case isOpaque && in.Use != AsSSH && !target.IsUniqueID(target.ParseHost(found.host, "").Name):
		if isItself && in.Flags.Has(profileFlag) {
			return nil, nil, nil
		}
		return nil, nil, &hint.Error{
			Problem: fmt.Sprintf("ssh reaches %s through a proxy of your own, so its account is not known", word),
			Hint:    "Use ssh or scp, or name the machine by its id, or by its Name tag with no .ssm.",
		}
	case isItself && openssh.IsOurs(strings.ToLower(word)):
		return nil, &source{flags: found.source.flags}, nil
	}
	return found, nil, nil
}

// ErrProxyCommand is wrapped by the error for a ProxyCommand whose arguments connect would refuse.
var ErrProxyCommand = errors.New("the ProxyCommand is malformed")

// unstatedUser stands for %r where ssh would choose the user later.
const unstatedUser = "unstated"

// A Connect is what a ProxyCommand asks of connect.
type Connect struct {
	Flags       Flags
	Destination target.Destination
	Port        int // 0 for sshd's usual one
}

// ParseConnect reads a ProxyCommand's arguments as connect would.
func ParseConnect(command openssh.ProxyCommand) (connect Connect, err error) {
	global := NewFlagSet()
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	all.SetOutput(io.Discard)
	all.AddFlagSet(global)
	for _, own := range []string{"alias", "ssh-config", "else"} {
		all.String(own, "", "")
	}
	if err = all.Parse(command.Arguments()); err == nil {
		connect.Destination, err = target.ParseDestination(all.Arg(1))
	}
	if err != nil {
		return connect, &hint.Error{
			Problem: "the ProxyCommand cannot run: " + err.Error(),
			Hint:    "Correct it, or run `ssm-proxy setup`.",
			Err:     ErrProxyCommand,
		}
	}
	if port, err := strconv.Atoi(all.Arg(2)); err == nil && port != target.SSHPort {
		connect.Port = port
	}
	connect.Flags = Given(global)
	return connect, nil
}

// readCommand takes an alias's target and flags from a ProxyCommand of ours.
func (a *alias) readCommand(command openssh.ProxyCommand) (isOpaque bool, err error) {
	connect, err := ParseConnect(command)
	if err != nil {
		return false, err
	}
	assigned, isOpaque := assignedFlags(command.Environment)
	a.host, a.port, a.isRouted = connect.Destination.Host, cmp.Or(connect.Port, a.port), true
	a.source.flags = connect.Flags.Over(assigned.Without(overriddenBy(connect.Flags)...))
	return isOpaque || command.IsWrapped(), nil
}

// assignedFlags returns the flags that a command's NAME=VALUE words amount to, and whether others bear on the account.
func assignedFlags(assignments []string) (flags Flags, isOpaque bool) {
	environment := map[string]string{}
	for _, assignment := range assignments {
		name, value, _ := strings.Cut(assignment, "=")
		environment[name] = value
		isKnown := slices.Contains([]string{"AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION"}, name)
		isOpaque = isOpaque || strings.HasPrefix(name, "AWS_") && !isKnown
	}
	flags, err := variablesIn(environment, nil)
	fromAWS := withValues(Flags{
		profileFlag: environment["AWS_PROFILE"],
		regionFlag:  cmp.Or(environment["AWS_REGION"], environment["AWS_DEFAULT_REGION"]),
	})
	return flags.Over(fromAWS.Without(overriddenBy(flags)...)), isOpaque || err != nil
}

// overriddenBy names the profile and region flags that these flags override.
func overriddenBy(flags Flags) (names []string) {
	if flags.Has(profileFlag) {
		names = append(names, profileFlag)
	}
	if flags.Has(regionFlag, regionsFlag) {
		names = append(names, regionFlag, regionsFlag)
	}
	return names
}

var accountNumber = regexp.MustCompile(`^\d{12}$`)

// readEntryName reads NAME[.ID].REGION.ACCOUNT.ssm-host where ssh has no such entry. It returns nil for any other word.
func (s *parsedInput) readEntryName() (*alias, error) {
	word := s.Destination.Host
	rest, isEntry := strings.CutSuffix(strings.ToLower(word), openssh.EntryEnding)
	if !isEntry {
		return nil, nil
	}
	refuse := func(problem string) (*alias, error) {
		return nil, &hint.Error{
			Problem: fmt.Sprintf("ssh's configuration has no entry %s, and %s", word, problem),
			Hint:    "Include the output of `ssm-proxy hosts --all` there, or name the machine as `ssm-proxy list` does.",
		}
	}
	labels := strings.Split(rest, ".")
	count := len(labels)
	if count < 3 || count > 4 || !target.IsRegion(labels[count-2]) || count == 4 && !target.IsID(labels[1]) {
		return refuse("it is not of the form NAME[.ID].REGION.ACCOUNT" + openssh.EntryEnding)
	}

	found := &alias{host: labels[count-3], source: source{name: "the name " + word}, isRouted: true, isEntry: true}
	account, flags := labels[count-1], Flags{}
	_, isProfile := s.ambient.summary(account)
	switch {
	case len(s.blocksOf(account)) > 0:
		found.host += "." + labels[count-2] + "." + account + ".ssm"
	case isProfile:
		flags = Flags{profileFlag: account, regionFlag: labels[count-2]}
	case accountNumber.MatchString(account):
		flags, s.account = Flags{regionFlag: labels[count-2]}, account
	default:
		return refuse(fmt.Sprintf("%q is no suffix, profile or account's number", account))
	}
	found.source.flags = flags
	return found, nil
}

// LeadsLike reports whether two configurations agree on a host. Each names itself in its ProxyCommand.
func (h SSHHost) LeadsLike(other SSHHost) bool {
	for _, host := range []*SSHHost{&h, &other} {
		words := slices.DeleteFunc(openssh.Words(host.ProxyCommand), func(word string) bool {
			return strings.HasPrefix(word, "--ssh-config=")
		})
		host.ProxyCommand = strings.Join(words, "\n")
	}
	return h == other
}
