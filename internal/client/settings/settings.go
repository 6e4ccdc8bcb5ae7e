// Package settings turns all that the user has said into one value, or into an error. [Resolve] does no I/O.
//
// These sources choose the account and the region, the strongest first:
//
//  1. What is stated for this command: flags, a suffix or a region in the name, an alias from ssh's
//     configuration. Two that disagree are an error.
//  2. SSM_PROXY_*, which a flag overrides and which otherwise counts as one.
//  3. What setup recorded with no suffix. It is an error if ssh would go one way and this command another.
//  4. AWS_*, and then the profile. They only fill what is still unset.
package settings

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Input is all that the user has said.
type Input struct {
	Use Use
	// Flags are those on the command line.
	Flags Flags
	// FromConfig says that the flags are those of a ProxyCommand that ssh has run. They then stand for an alias,
	// which a variable may not contradict.
	FromConfig bool
	// Destination is the target as it was typed. It may have no host.
	Destination target.Destination
	// Environment has the variables that are set.
	Environment map[string]string
	// Blocks are what setup has recorded, for every ssh configuration.
	Blocks []Block
	// SSH is what ssh's configuration says of the destination, if it says anything that setup did not write.
	SSH *SSHHost
	// Profiles are those of the AWS files.
	Profiles []awsconfig.ProfileSummary
}

// A Block is the flags that setup has given ssh for one suffix, or for the hosts that have none.
type Block struct {
	Suffix string
	Flags  Flags
	File   string
}

// Use is what a command does with its settings.
type Use int

const (
	// ToReach is for a command that finds machines by itself.
	ToReach Use = iota
	// AsSSH is for a command that follows ssh's way to the destination.
	AsSSH
	// ForSSH is for a command that ssh runs, and whose flags are therefore those of a ProxyCommand.
	ForSSH
	// ForAccount is for a command that needs the current account, and leaves out no machine that ssh would reach.
	ForAccount
	// ToRecord is for a command that reaches no machine by name. Only its flags and variables count.
	ToRecord
)

func (u Use) followsSSH() bool { return u == AsSSH || u == ForSSH }

// Settings are the result of Resolve.
type Settings struct {
	Options
	// Flags are the flags in effect, whatever their source. Options is their parsed form.
	Flags Flags
	// Stated are those of the flags that were typed or are variables.
	Stated Flags

	// Query finds the target. Its name is empty if none was typed.
	Query target.Query
	// User is empty if none is stated, and Port is 0 unless an alias has one.
	User string
	Port int
	// IsAlias says that the word is an alias from ssh's configuration.
	IsAlias bool
	// IsFixed says that, under ssh, no variable can change which machine the word means.
	IsFixed bool

	Origins Origins
}

// ChoosePort returns the port that is given, or else an alias's, or else the default that text then holds.
func (s Settings) ChoosePort(text string, isGiven bool) (int, error) {
	if !isGiven && s.Port != 0 {
		return s.Port, nil
	}
	return target.ParsePort(text)
}

// Origins say, for people, where each choice came from. One that nothing has made is empty.
type Origins struct {
	Profile, Region, User string
}

// Resolve is the one place where the sources meet.
func Resolve(in Input) (Settings, error) {
	settings, err := resolve(in)
	if err != nil || !in.Use.followsSSH() {
		return settings, err
	}
	in.Environment = nil
	alone, _ := resolve(in)
	settings.IsFixed = target.IsID(settings.Query.Name) || alone.fixesAccount() && alone.Flags.samePlace(settings.Flags)
	return settings, nil
}

func resolve(in Input) (Settings, error) {
	parsed, err := read(in)
	if err != nil {
		return Settings{}, err
	}
	settings := Settings{Stated: parsed.stated(), User: in.Destination.User}
	if in.Use == ToRecord {
		settings.Flags = settings.Stated
		settings.Options, err = settings.Flags.Options()
		return settings, err
	}

	chosen, err := parsed.choosePlace()
	if err != nil {
		return Settings{}, err
	}
	settings.Flags = chosen.flags().Over(parsed.inEffect().Without(placeFlags...))
	if settings.Options, err = settings.Flags.Options(); err != nil {
		return Settings{}, err
	}
	settings.FixesProfile, settings.FixesRegion = chosen.fixesProfile, chosen.fixesRegion
	settings.Origins = chosen.origins
	settings.Query = parsed.query(settings.Options, chosen)

	if settings.User != "" {
		settings.Origins.User = "the target"
	}
	if alias := parsed.alias; alias != nil {
		settings.IsAlias, settings.Port = true, alias.port
		if settings.User == "" && alias.user != "" {
			settings.User, settings.Origins.User = alias.user, alias.source.name
		}
		settings.Query.Namesakes = namesakes(in, alias)
	}
	return settings, nil
}

// query has a reading for each way to understand the host.
func (s *parsedInput) query(options Options, chosen place) target.Query {
	query := options.Query(s.host.Name)
	query.Word, query.Account = s.Destination.Host, s.account
	reading := func(name string, regions []string) target.Query {
		elsewhere := options
		elsewhere.Region, elsewhere.Regions = "", regions
		return elsewhere.Query(name)
	}

	// A literal name may be where any name is looked for, or in the region that it ends in.
	regions := chosen.searched
	if s.host.Region != "" {
		regions = union(regions, s.ambient.regionsIfNone(regions, chosen.profile), []string{s.host.Region})
	}
	for _, name := range s.host.Literals {
		query.Others = append(query.Others, reading(name, regions))
	}
	if len(chosen.widerForSSH) > 0 && s.host.Name != "" {
		query.Others = append(query.Others, reading(s.host.Name, chosen.widerForSSH))
	}
	return query
}

// namesakes are the readings that the word would have if it were no alias.
func namesakes(in Input, alias *alias) []target.Query {
	if in.Use == AsSSH || alias.isEntry {
		return nil
	}
	in.SSH, in.Use = nil, ForAccount
	hidden, err := resolve(in)
	if err != nil || hidden.Origins.Region == "" {
		return nil // The word means nothing else.
	}
	return hidden.Query.Readings()
}

// withValues leaves out the flags that are empty.
func withValues(flags Flags) Flags {
	flags = flags.Over(nil)
	maps.DeleteFunc(flags, func(_, value string) bool { return value == "" })
	return flags
}

// union keeps the order, and each region once.
func union(lists ...[]string) (all []string) {
	for _, region := range slices.Concat(lists...) {
		if !slices.Contains(all, region) {
			all = append(all, region)
		}
	}
	return all
}

// ambient is what AWS's own variables and files say.
type ambient struct {
	environment map[string]string
	profiles    []awsconfig.ProfileSummary
}

// firstSet returns the first of the variables that has a value.
func (a ambient) firstSet(names ...string) (value, name string) {
	for _, name := range names {
		if value := a.environment[name]; value != "" {
			return value, name
		}
	}
	return "", ""
}

// profile is empty where the credentials in the environment win over every profile that is not named outright.
func (a ambient) profile() (name, origin string) {
	if _, variable := a.firstSet("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE"); variable != "" {
		return "", variable
	}
	name, variable := a.firstSet("AWS_PROFILE", "AWS_DEFAULT_PROFILE")
	return cmp.Or(name, "default"), cmp.Or(variable, "AWS's default")
}

// region returns the one in effect under a profile, which is the selected one if it is empty.
func (a ambient) region(profile string) (region, origin string) {
	if region, variable := a.firstSet("AWS_REGION", "AWS_DEFAULT_REGION"); region != "" {
		return region, variable
	}
	selected, _ := a.firstSet("AWS_PROFILE", "AWS_DEFAULT_PROFILE")
	profile = cmp.Or(profile, selected, "default")
	if summary, _ := a.summary(profile); summary.Region != "" {
		return summary.Region, "profile " + profile
	}
	return "", ""
}

// regionsIfNone returns the region in effect, unless others have been chosen.
func (a ambient) regionsIfNone(chosen []string, profile string) []string {
	if region, _ := a.region(profile); region != "" && len(chosen) == 0 {
		return []string{region}
	}
	return nil
}

func (a ambient) summary(profile string) (awsconfig.ProfileSummary, bool) {
	at := slices.IndexFunc(a.profiles, func(summary awsconfig.ProfileSummary) bool { return summary.Name == profile })
	if at < 0 {
		return awsconfig.ProfileSummary{}, false
	}
	return a.profiles[at], true
}

// hasNamedProfiles reports whether AWS_PROFILE has any account to choose.
func (a ambient) hasNamedProfiles() bool {
	return slices.ContainsFunc(a.profiles, func(summary awsconfig.ProfileSummary) bool {
		return summary.Name != "default" && summary.HasCredentials
	})
}
