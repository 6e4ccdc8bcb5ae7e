package awsconfig

import (
	"cmp"
	"os"
	"strconv"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/netdial"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// The SDK's reader of the environment is not used. It refuses values that the AWS CLI
// takes, even in variables that have no bearing on our calls.

// variableFor returns the variable that overrides a profile's key.
func variableFor(key string) string { return "AWS_" + strings.ToUpper(key) }

// text returns a key's variable, or else the profile's value.
func (p profile) text(key string) string { return cmp.Or(os.Getenv(variableFor(key)), p.word(key)) }

// count returns zero for anything but a positive number.
func (p profile) count(key string) int {
	n, _ := strconv.Atoi(strings.TrimSpace(p.text(key)))
	return max(n, 0)
}

// isOn takes only "true" for on, as the AWS CLI does. So 1 is off, and so is an empty variable.
func (p profile) isOn(key string) bool {
	value, isSet := os.LookupEnv(variableFor(key))
	if !isSet {
		value = p.word(key)
	}
	return strings.EqualFold(value, "true")
}

// usesFIPS does not let an empty variable turn FIPS off, though the AWS CLI does.
func (p profile) usesFIPS() bool { return strings.EqualFold(p.text("use_fips_endpoint"), "true") }

// caBundle returns the first that is named, in the AWS CLI's order.
func (p profile) caBundle() netdial.Bundle {
	for _, bundle := range []netdial.Bundle{
		{Setting: "AWS_CA_BUNDLE", Path: existingOrExpanded(os.Getenv("AWS_CA_BUNDLE"))},
		{Setting: "the profile's ca_bundle", Path: p.path("ca_bundle")},
		{Setting: "REQUESTS_CA_BUNDLE", Path: existingOrExpanded(os.Getenv("REQUESTS_CA_BUNDLE"))},
	} {
		if bundle.Path != "" {
			return bundle
		}
	}
	return netdial.Bundle{}
}

func existingOrExpanded(path string) string {
	if _, err := os.Stat(path); err == nil {
		return path
	}
	return expandPath(path)
}

// refuseEmpty is for a variable that, if empty, hides a profile's key from some AWS tools and not from others.
func refuseEmpty(variable, key string) error {
	if value, isSet := os.LookupEnv(variable); !isSet || value != "" {
		return nil
	}
	return &hint.Error{
		Problem: variable + " is empty, so it is unclear whether the profile's " + key + " applies",
		Hint:    "Unset " + variable + ".",
	}
}
