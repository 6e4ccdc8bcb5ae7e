package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A place is the account and the regions that have been chosen. What is empty is left to AWS's own settings.
type place struct {
	suffix  string
	profile string
	// searched are the regions for a name that has none of its own, and named is the name's own.
	searched []string
	named    string
	// widerForSSH are the regions that ssh searches, where they are more than this command's.
	widerForSSH []string

	fixesProfile, fixesRegion bool
	origins                   Origins
}

func (p place) flags() Flags {
	flags := Flags{suffixFlag: p.suffix, profileFlag: p.profile}
	switch {
	case p.named != "":
		flags[regionFlag] = p.named
	case len(p.searched) == 1:
		flags[regionFlag] = p.searched[0]
	default:
		flags[regionsFlag] = strings.Join(p.searched, ",")
	}
	return withValues(flags)
}

func (s *parsedInput) choosePlace() (place, error) {
	p := place{suffix: s.suffix, named: s.host.Region}
	stating := []source{s.typed, s.variables}
	if err := s.chooseProfile(&p, slices.Concat(s.attached, stating)); err != nil {
		return p, err
	}
	if err := s.chooseRegions(&p, stating); err != nil {
		return p, err
	}
	for _, general := range s.general {
		if err := s.applyGeneral(&p, general, stating); err != nil {
			return p, err
		}
	}

	if p.origins.Profile == "" {
		_, p.origins.Profile = s.ambient.profile()
	}
	if p.origins.Region == "" {
		_, p.origins.Region = s.ambient.region(p.profile)
	}
	return p, nil
}

// fixes reports whether a source limits the search for an id. An alias with only the general flags does not.
func (s *parsedInput) fixes(from source) bool { return from.name == "" || !s.isGeneral(from.flags) }

// chooseProfile needs all the sources that name a profile to agree.
func (s *parsedInput) chooseProfile(p *place, sources []source) error {
	var first source
	for _, from := range sources {
		switch profile := from.flags[profileFlag]; {
		case profile == "":
			continue
		case p.profile == "":
			first, p.profile, p.origins.Profile = from, profile, from.origin(profileFlag)
		case profile != p.profile:
			return contradiction(from.spell(profileFlag), first.spell(profileFlag))
		}
		p.fixesProfile = p.fixesProfile || s.fixes(from)
	}
	return nil
}

// chooseRegions lets each source choose among the regions of those before it. A region in the name may lie beyond
// those of a suffix or an alias, which only say where to look for a name that has none.
func (s *parsedInput) chooseRegions(p *place, stating []source) error {
	var last source
	for _, from := range slices.Concat(s.attached, stating) {
		regions := from.flags.Regions()
		switch {
		case regions == nil:
			continue
		case from.name == "" && p.named != "" && !slices.Contains(regions, p.named):
			return &hint.Error{
				Problem: fmt.Sprintf("%s contradicts the region %s in %s", from.spell(regionFlag), p.named, s.Destination.Host),
				Hint:    "Leave out one of the two. If the machine's own name ends in a region, add its real region after that.",
			}
		case p.searched != nil && !within(regions, union(p.searched, []string{p.named})):
			return contradiction(from.spell(regionFlag), last.spell(regionFlag))
		}
		last, p.searched, p.origins.Region = from, regions, from.origin(regionFlag)
		p.fixesRegion = p.fixesRegion || s.fixes(from)
	}
	if p.named != "" {
		p.fixesRegion, p.origins.Region = true, "the target"
	}
	return nil
}

// applyGeneral fills in what setup recorded with no suffix, and fails if ssh and this command would differ.
func (s *parsedInput) applyGeneral(p *place, general source, stating []source) error {
	// An id means the same machine from anywhere, so only ssh takes the set-up's place for it, and only as a default.
	isID := target.IsUniqueID(s.host.Name)
	if isID && !s.Use.followsSSH() {
		return nil
	}
	mustAgree := s.Use.followsSSH() && !isID
	profile, regions := general.flags[profileFlag], general.flags.Regions()

	switch current, origin := s.ambient.profile(); {
	case profile == "" || profile == p.profile:
	case p.fixesProfile && mustAgree:
		return contradiction(spellStated(stating, profileFlag), general.spell(profileFlag))
	case p.fixesProfile:
		return nil // The user has chosen another account than ssh's.
	case p.profile != "":
		return errDiffersFromSSH("profile "+profile, "profile "+p.profile, p.origins.Profile, profileFlag, profile)
	case s.Use.followsSSH() || s.hasNoCurrentAccount(p):
		p.profile, p.origins.Profile = profile, general.name
	case current != profile:
		ours := "profile " + current
		if current == "" {
			ours = "the credentials in the environment"
		}
		return errDiffersFromSSH("profile "+profile, ours, origin, profileFlag, profile)
	}

	theirs := strings.Join(regions, ",")
	switch current, origin := s.ambient.region(p.profile); {
	case regions == nil || slices.Equal(regions, p.searched):
	case p.searched != nil && p.origins.Region == general.name:
		return errDiffersFromSSH(theirs, strings.Join(p.searched, ","), general.name, regionsFlag, theirs)
	case p.searched != nil && mustAgree && !within(p.searched, union(regions, []string{p.named})):
		return contradiction(spellStated(stating, regionFlag), general.spell(regionFlag))
	case p.searched != nil:
	case p.named != "":
		p.searched = regions
	case s.Use.followsSSH() || current == "" || p.origins.Profile == general.name:
		p.searched, p.origins.Region = regions, general.name
	case !slices.Contains(regions, current):
		return errDiffersFromSSH(theirs, current, origin, regionsFlag, theirs)
	case len(regions) > 1:
		p.widerForSSH = union(p.widerForSSH, regions)
	}
	return nil
}

// hasNoCurrentAccount reports that AWS's own settings lead nowhere. Credentials may come from the machine's
// role, which only a call would show, so it takes a missing region to be sure.
func (s *parsedInput) hasNoCurrentAccount(p *place) bool {
	profile, _ := s.ambient.profile()
	summary, _ := s.ambient.summary(profile)
	region, _ := s.ambient.region("")
	return profile == "default" && !summary.HasCredentials && region == "" && p.searched == nil && p.named == ""
}

func spellStated(stating []source, flag string) string {
	for _, from := range stating {
		if from.flags.Has(flag) || flag == regionFlag && from.flags.Has(regionsFlag) {
			return from.spell(flag)
		}
	}
	return "--" + flag
}

func errDiffersFromSSH(theirs, ours, origin, flag, value string) error {
	if flag == regionsFlag && !strings.Contains(value, ",") {
		flag = regionFlag
	}
	return &hint.Error{
		Problem: fmt.Sprintf("ssh is set up to use %s, but this command would use %s, from %s", theirs, ours, origin),
		Hint: fmt.Sprintf("Say which with --%s, as in --%[1]s=%s, or use a suffix, which means the same in every command.",
			flag, value),
	}
}
