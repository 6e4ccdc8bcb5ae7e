package cli

import (
	"strings"
	"testing"
)

func TestHintsNameTheVariablesOfTheirFlags(t *testing.T) {
	variableInPlaceOf = strings.ToUpper
	defer func() { variableInPlaceOf = nil }()
	const lead = " Plain ssh takes such flags as variables: "
	for hint, added := range map[string]string{
		"--start does both, and --wait 2m waits.":                lead + "START, WAIT.",
		"Use --key-delivery auto, or --key-delivery none.":       lead + "KEY-DELIVERY.",
		"Run `ssm-proxy login --profile work`, or pass --any.":   lead + "ANY.",
		"Choose a profile with --profile or AWS_PROFILE.":        "",
		"Write any.web--wait, whose name only looks like a flag": "",
	} {
		if got := withVariables(hint); got != hint+added {
			t.Errorf("got %q, want %q", got, hint+added)
		}
	}
}
