package cli

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
)

// variableInPlaceOf is nil unless ssh runs this process. It returns "" for a flag whose variable would not help.
var variableInPlaceOf func(flag string) string

// SuggestVariablesFor makes each hint that names a flag name its variable too, since someone who typed
// `ssh` has nowhere to put our flags. A variable cannot override a flag that the ProxyCommand gives, and whoever
// has set one needs no telling.
// It must be called before anything is reported.
func SuggestVariablesFor(given settings.Flags) {
	variableInPlaceOf = func(name string) string {
		flag, variable := settings.NewFlagSet().Lookup(name), settings.Variable(name)
		switch {
		case flag == nil || given.Has(name) || os.Getenv(variable) != "":
			return ""
		case flag.Value.Type() == "bool":
			return variable + "=true"
		}
		return variable
	}
}

// flagInHint also matches a whole quoted command, so that the flags inside one are passed over.
const flagInHint = "`[^`]*`|(?:^| )--([a-z][a-z-]*)"

// withVariables returns the hint, with a sentence about its flags' variables where that is wanted.
func withVariables(hint string) string {
	if variableInPlaceOf == nil {
		return hint
	}
	var variables []string
	for _, match := range regexp.MustCompile(flagInHint).FindAllStringSubmatch(hint, -1) {
		flag := match[1]
		if flag == "" || strings.Contains(hint, "AWS_"+strings.ToUpper(flag)) {
			continue
		}
		if variable := variableInPlaceOf(flag); variable != "" && !slices.Contains(variables, variable) {
			variables = append(variables, variable)
		}
	}
	if len(variables) == 0 {
		return hint
	}
	return hint + " Plain ssh takes such flags as variables: " + strings.Join(variables, ", ") + "."
}
