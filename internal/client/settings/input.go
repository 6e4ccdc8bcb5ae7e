package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A source is some flags, and who gave them.
type source struct {
	flags Flags
	// name is for a source that gives several flags at once. It is empty for the command line and the environment.
	name        string
	isVariables bool
}

// spell shows one of the source's flags as the user would recognise it.
func (s source) spell(flag string) string {
	if flag == regionFlag && s.flags[regionFlag] == "" {
		flag = regionsFlag
	}
	switch setting := "--" + flag + "=" + s.flags[flag]; {
	case s.isVariables:
		return Variable(flag) + "=" + s.flags[flag]
	case s.name != "":
		return s.name + ", which is set up with " + setting
	default:
		return setting
	}
}

// origin names the source of one of its flags.
func (s source) origin(flag string) string {
	if s.name != "" {
		return s.name
	}
	name, _, _ := strings.Cut(s.spell(flag), "=")
	return name
}

func (s source) checkPlace() error {
	for _, flag := range placeFlags {
		if s.flags.Has(flag) && s.flags[flag] == "" {
			return &hint.Error{Problem: fmt.Sprintf("%s has an empty --%s", s.name, flag), Hint: "Set it up again."}
		}
	}
	return nil
}

// parsedInput is an Input sorted by the strength of its sources.
type parsedInput struct {
	Input
	ambient ambient

	host    target.Host // of the alias's target, if the word is an alias
	account string      // its number, if the word says no more of it
	suffix  string
	alias   *alias

	typed, variables source
	// attached are the sources that come with the word: its alias, and its suffix.
	attached []source
	// general is what ssh has for hosts with no suffix. There is one for each configuration that is set up.
	general []source
}

// stated are the flags and variables. A flag has overridden its variable already.
func (s *parsedInput) stated() Flags { return s.typed.flags.Over(s.variables.flags) }

// inEffect orders the flags that do not say where to look. A variable yields to ssh's configuration, as it must
// under ssh, where --identity has to match the IdentityFile.
func (s *parsedInput) inEffect() Flags {
	flags := s.typed.flags
	for _, from := range s.attached {
		flags = flags.Over(withValues(from.flags))
	}
	if s.Use.followsSSH() && len(s.general) > 0 {
		flags = flags.Over(withValues(s.general[0].flags))
	}
	return flags.Over(s.variables.flags)
}

func read(in Input) (*parsedInput, error) {
	s := &parsedInput{Input: in, ambient: ambient{in.Environment, in.Profiles}, typed: source{flags: in.Flags}}
	text := in.Destination.Host

	var route *source // the flags that ssh has for the word, if it is no alias
	var err error
	if in.SSH != nil {
		if s.alias, route, err = followSSH(in); err != nil {
			return nil, err
		}
	}
	if s.alias == nil {
		if s.alias, err = s.readEntryName(); err != nil {
			return nil, err
		}
	}
	if s.alias != nil {
		text, route = s.alias.host, &s.alias.source
	} else if in.Use == ForSSH && s.isWrittenForSSH(in.Flags, text) {
		route, s.typed = &source{flags: in.Flags}, source{}
	}

	if err := s.readStated(); err != nil {
		return nil, err
	}
	if in.Use == ToRecord {
		return s, nil
	}
	if err := s.readSuffix(text, route); err != nil {
		return nil, err
	}
	s.host = target.ParseHost(text, s.suffix)
	if s.alias != nil && s.alias.isEntry {
		s.host.Literals = nil
	}

	switch {
	case s.alias != nil && s.alias.isRouted:
		s.attached = slices.Insert(s.attached, 0, s.alias.source)
	case s.suffix != "":
	case route != nil && s.alias == nil:
		s.general = []source{{flags: route.flags, name: "ssh's configuration"}}
	case in.Use == ToReach || in.Use == AsSSH:
		for _, block := range s.blocksOf("") {
			s.general = append(s.general, source{flags: block.Flags, name: "ssh's configuration"})
		}
	}
	for _, from := range slices.Concat(s.attached, s.general) {
		if err := from.checkPlace(); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *parsedInput) readStated() (err error) {
	for _, name := range slices.Sorted(maps.Keys(s.typed.flags)) {
		if s.typed.flags[name] == "" {
			return errEmpty("--" + name)
		}
	}
	s.variables.isVariables = true
	overriding := s.typed.flags
	if s.FromConfig {
		overriding = overriding.Without(placeFlags...)
	}
	if s.variables.flags, err = variablesIn(s.Environment, overriding); err != nil {
		return err
	}
	if _, err := s.stated().Options(); err != nil {
		return err
	}
	for _, from := range []source{s.typed, s.variables} {
		listed := source{flags: from.flags.Without(regionFlag), isVariables: from.isVariables}
		if regions := listed.flags.Regions(); regions != nil && !within(from.flags.Regions(), regions) {
			return contradiction(from.spell(regionFlag), listed.spell(regionsFlag))
		}
	}
	return nil
}

// isWrittenForSSH tells the flags that setup wrote, or that define a suffix, from those of any other ProxyCommand.
func (s *parsedInput) isWrittenForSSH(flags Flags, host string) bool {
	if suffix := flags[suffixFlag]; suffix != "" {
		return target.ParseHost(host, suffix).Suffixed
	}
	return s.isGeneral(flags)
}

// isGeneral reports whether flags have the profile and regions that setup recorded for hosts with no suffix.
func (s *parsedInput) isGeneral(flags Flags) bool {
	return !flags.Has(suffixFlag) &&
		slices.ContainsFunc(s.blocksOf(""), func(block Block) bool { return block.Flags.samePlace(flags) })
}

func (s *parsedInput) blocksOf(suffix string) []Block {
	return slices.DeleteFunc(slices.Clone(s.Blocks), func(block Block) bool { return block.Suffix != suffix })
}

func contradiction(one, other string) error {
	return &hint.Error{Problem: one + " contradicts " + other, Hint: "Leave out one of the two."}
}

// within reports whether every one of some regions is among all.
func within(some, all []string) bool {
	return !slices.ContainsFunc(some, func(region string) bool { return !slices.Contains(all, region) })
}
