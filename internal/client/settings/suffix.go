package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// readSuffix finds the suffix in effect, and binds its flags to the word. route is what ssh has for the host, or nil.
func (s *parsedInput) readSuffix(host string, route *source) error {
	var chosenBy string // who has chosen the suffix
	state := func(suffix, who string) error {
		if s.suffix != "" && suffix != s.suffix {
			return contradiction(who, chosenBy)
		}
		s.suffix, chosenBy = suffix, who
		return nil
	}

	if suffix := target.SuffixOf(host); suffix != "" && len(s.blocksOf(suffix)) > 0 {
		s.suffix, chosenBy = suffix, "*."+suffix+".ssm"
	}
	stating := []source{s.typed, s.variables}
	if route != nil {
		stating = slices.Insert(stating, 0, *route)
	}
	for _, from := range stating {
		if suffix := from.flags[suffixFlag]; suffix != "" {
			if err := state(suffix, from.spell(suffixFlag)); err != nil {
				return err
			}
		}
	}
	if s.suffix == "" {
		return nil
	}

	name := "*." + s.suffix + ".ssm"
	defines := route != nil && route.flags[suffixFlag] == s.suffix && target.ParseHost(host, s.suffix).Suffixed
	if route != nil && s.alias == nil {
		s.attached = append(s.attached, source{flags: route.flags, name: "ssh's configuration for " + host})
	}
	// A ProxyCommand that says where its suffix leads needs no record of it.
	if defines && (route.flags.Has(profileFlag, regionFlag, regionsFlag) || len(s.blocksOf(s.suffix)) == 0) {
		return s.checkHasAccount(route.flags)
	}
	block, err := s.blockOf(s.suffix, chosenBy)
	if err != nil {
		return err
	}
	s.attached = append(s.attached, source{flags: block.Flags, name: name})
	return s.checkHasAccount(block.Flags)
}

func (s *parsedInput) blockOf(suffix, chosenBy string) (Block, error) {
	blocks := s.blocksOf(suffix)
	if len(blocks) == 0 {
		var known []string
		for _, block := range s.Blocks {
			known = union(known, []string{block.Suffix})
		}
		return Block{}, &hint.Error{
			Problem: chosenBy + " is not set up, so it chooses no account",
			Hint: hint.DidYouMean(hint.Nearest(suffix, known)) +
				"`ssm-proxy setup --all-profiles` gives each profile a suffix; --profile needs no set-up.",
		}
	}
	for _, other := range blocks[1:] {
		if !maps.Equal(other.Flags, blocks[0].Flags) {
			return Block{}, &hint.Error{
				Problem: fmt.Sprintf("*.%s.ssm is set up in two ways, in %s and in %s", suffix, blocks[0].File, other.File),
				Hint:    fmt.Sprintf("Remove one with `ssm-proxy setup --undo --suffix %s --ssh-config FILE`.", suffix),
			}
		}
	}
	return blocks[0], nil
}

// checkHasAccount refuses a suffix that would look like one account and follow AWS_PROFILE to another.
func (s *parsedInput) checkHasAccount(flags Flags) error {
	current, _ := s.ambient.profile()
	if s.stated().Has(profileFlag) {
		current = s.stated()[profileFlag]
	}
	if flags.Has(profileFlag) || strings.EqualFold(current, s.suffix) || !s.ambient.hasNamedProfiles() {
		return nil
	}
	return errNoAccount(s.suffix)
}

// CheckRecordable refuses to set up a suffix that [Resolve] would then refuse, and a choice of machine that the user
// has not seen: a variable that is left over in one shell would hold for every later login.
func (s Settings) CheckRecordable(seen Flags, profiles []awsconfig.ProfileSummary) error {
	for _, flag := range append([]string{"any", "start"}, placeFlags...) {
		if s.Flags.Has(flag) && !seen.Has(flag) {
			return &hint.Error{
				Problem: fmt.Sprintf("%s is set, and setup would record it for every later login", Variable(flag)),
				Hint:    fmt.Sprintf("If you mean that, give --%s. Otherwise unset the variable.", flag),
			}
		}
	}
	if s.Suffix != "" && s.Profile == "" && (ambient{profiles: profiles}).hasNamedProfiles() {
		return errNoAccount(s.Suffix)
	}
	var names []string
	for _, profile := range profiles {
		names = append(names, profile.Name)
	}
	if s.Profile != "" && len(names) > 0 && !slices.Contains(names, s.Profile) {
		return awsconfig.NoSuchProfile(s.Profile, names)
	}
	return nil
}

func errNoAccount(suffix string) error {
	return &hint.Error{
		Problem: fmt.Sprintf("*.%s.ssm has no profile, so it would mean whichever account is the current one", suffix),
		Hint:    "Run `ssm-proxy setup --suffix " + suffix + " --profile PROFILE`, with any other flags that it needs.",
	}
}
