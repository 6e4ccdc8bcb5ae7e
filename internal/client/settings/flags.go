package settings

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// Flags are global flags that have been given, by name, each with its value as text.
type Flags map[string]string

// The flags that say where to look.
const (
	profileFlag = "profile"
	regionFlag  = "region"
	regionsFlag = "regions"
	suffixFlag  = "suffix"
)

var placeFlags = []string{profileFlag, regionFlag, regionsFlag, suffixFlag}

// Given returns the flags that a parser has set.
func Given(set *pflag.FlagSet) Flags {
	given := Flags{}
	set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			given[flag.Name] = flag.Value.String()
		}
	})
	return given
}

// ParseFlags is the reverse of [Flags.Arguments].
func ParseFlags(arguments []string) Flags {
	flags := Flags{}
	for _, argument := range arguments {
		name, value, _ := strings.Cut(strings.TrimPrefix(argument, "--"), "=")
		flags[name] = value
	}
	return flags
}

// Arguments spells the flags as --NAME=VALUE, in the order of their names.
func (f Flags) Arguments() (arguments []string) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		arguments = append(arguments, "--"+name+"="+f[name])
	}
	return arguments
}

// Variables spells the flags as NAME=VALUE, for a child that runs this program.
func (f Flags) Variables() (variables []string) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		variables = append(variables, Variable(name)+"="+f[name])
	}
	return variables
}

// Variable names the environment variable that stands for a flag.
func Variable(flag string) string {
	return "SSM_PROXY_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// IsVariable reports whether a name is that of some flag's variable.
func IsVariable(name string) bool {
	flag, isOurs := strings.CutPrefix(name, Variable(""))
	return isOurs && NewFlagSet().Lookup(strings.ToLower(strings.ReplaceAll(flag, "_", "-"))) != nil
}

// PlaceVariables are those that choose an account or a region.
func PlaceVariables() (names []string) {
	for _, flag := range placeFlags {
		names = append(names, Variable(flag))
	}
	return names
}

// Has reports whether any of the flags is given.
func (f Flags) Has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, given := f[name]
		return given
	})
}

// Over returns these flags, and those of weaker that they leave unset.
func (f Flags) Over(weaker Flags) Flags {
	merged := Flags{}
	maps.Copy(merged, weaker)
	maps.Copy(merged, f)
	return merged
}

// Without returns the flags but for the named ones.
func (f Flags) Without(names ...string) Flags {
	rest := f.Over(nil)
	for _, name := range names {
		delete(rest, name)
	}
	return rest
}

// Anywhere returns the flags but for those that choose a machine, which suits a route to an id whose place is known.
func (f Flags) Anywhere() Flags { return f.Without(placeFlags...).Without("any") }

// absolute makes the flags fit to be stored, for an ssh that starts in another folder.
func (f Flags) absolute() (Flags, error) {
	stored := f.Over(nil)
	for _, name := range []string{"identity", "public-key"} {
		if path := f[name]; path != "" && !strings.HasPrefix(path, "~") {
			absolute, err := filepath.Abs(path)
			if err != nil {
				return nil, err
			}
			stored[name] = absolute
		}
	}
	return stored, nil
}

// Options parses and validates the flags.
func (f Flags) Options() (Options, error) {
	options := Defaults()
	set := flagSetOf(&options)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if err := set.Set(name, f[name]); err != nil {
			return options, &hint.Error{Problem: err.Error(), Hint: "See `ssm-proxy help`."}
		}
	}
	return options, options.validate()
}

// Regions returns the regions that the flags allow, or none if they leave that open.
func (f Flags) Regions() []string {
	switch {
	case f[regionFlag] != "":
		return []string{f[regionFlag]}
	case f[regionsFlag] != "":
		return strings.Split(f[regionsFlag], ",")
	}
	return nil
}

// samePlace reports whether two sets of flags name the same profile and regions.
func (f Flags) samePlace(other Flags) bool {
	return f[profileFlag] == other[profileFlag] && slices.Equal(f.Regions(), other.Regions())
}

// variablesIn returns the flags that the environment gives, and that the typed ones do not override.
func variablesIn(environment map[string]string, typed Flags) (Flags, error) {
	var defined []*pflag.Flag
	NewFlagSet().VisitAll(func(flag *pflag.Flag) { defined = append(defined, flag) })

	variables := Flags{}
	for _, flag := range defined {
		value, isSet := environment[Variable(flag.Name)]
		isRegion := flag.Name == regionFlag || flag.Name == regionsFlag
		switch {
		case !isSet, typed.Has(flag.Name), isRegion && typed.Has(regionFlag, regionsFlag):
			continue
		case value == "" && slices.Contains(placeFlags, flag.Name):
			return nil, errEmpty(Variable(flag.Name))
		case value == "":
			continue
		case flag.Value.Type() == "count":
			value = asCount(value)
		}
		if err := flag.Value.Set(value); err != nil {
			return nil, &hint.Error{
				Problem: fmt.Sprintf("invalid value %q in %s: %v", value, Variable(flag.Name), err),
				Hint:    fmt.Sprintf("It takes the same values as --%s; see `ssm-proxy --help`.", flag.Name),
			}
		}
		variables[flag.Name] = flag.Value.String()
	}
	return variables, nil
}

// errEmpty is for the empty value that a script's unset variable leaves. A fallback could choose another account.
func errEmpty(what string) error {
	return &hint.Error{Problem: what + " is empty", Hint: "Give it a value, or leave it out."}
}

// asCount lets true and false stand for 1 and 0.
func asCount(value string) string {
	on, err := strconv.ParseBool(value)
	switch {
	case err != nil:
		return value
	case on:
		return "1"
	}
	return "0"
}
