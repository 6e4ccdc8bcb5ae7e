package complete

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/client/setup"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// Values returns the values of a flag that start with what was typed.
func Values(flag *pflag.Flag, typed string) []string {
	return StartingWith(typed, valuesOf(flag, typed))
}

func valuesOf(flag *pflag.Flag, typed string) []string {
	switch flag.Name {
	case "profile":
		return profileNames()
	case "region":
		return regionNames()
	case "regions":
		return continueList(typed, regionNames())
	case "suffix":
		return setup.Suffixes(statedir.Default())
	case "sso-session":
		names, _ := awsconfig.SSOSessions()
		return names
	case "frame-size":
		return []string{"1024", "4096", "16384"}
	}
	switch kind := flag.Value.Type(); {
	case kind == "bool":
		return []string{"true", "false"}
	case kind == "duration":
		return []string{"5s", "30s", "2m", "10m"}
	case strings.Contains(kind, "|"):
		return strings.Split(kind, "|")
	}
	return nil
}

// StartingWith returns the values that start with what was typed.
func StartingWith(typed string, values []string) []string {
	return slices.DeleteFunc(slices.Clone(values), func(value string) bool { return !strings.HasPrefix(value, typed) })
}

// continueList offers what may follow the last comma.
func continueList(typed string, values []string) (offers []string) {
	earlier := typed[:strings.LastIndex(typed, ",")+1]
	for _, value := range values {
		if !slices.Contains(strings.Split(earlier, ","), value) {
			offers = append(offers, earlier+value)
		}
	}
	return offers
}

func profileNames() (names []string) {
	profiles, _ := awsconfig.Profiles()
	for _, profile := range profiles {
		names = append(names, profile.Name)
	}
	return names
}

// publicRegions are only offered; any other region works too. The SDK does not export its own list.
const publicRegions = `af-south-1 ap-east-1 ap-east-2 ap-northeast-1 ap-northeast-2 ap-northeast-3 ap-south-1 ap-south-2
	ap-southeast-1 ap-southeast-2 ap-southeast-3 ap-southeast-4 ap-southeast-5 ap-southeast-6 ap-southeast-7
	ca-central-1 ca-west-1 cn-north-1 cn-northwest-1 eu-central-1 eu-central-2 eu-north-1 eu-south-1 eu-south-2
	eu-west-1 eu-west-2 eu-west-3 eusc-de-east-1 il-central-1 me-central-1 me-south-1 me-west-1 mx-central-1
	sa-east-1 sa-west-1 us-east-1 us-east-2 us-gov-east-1 us-gov-west-1 us-west-1 us-west-2`

func regionNames() []string {
	names := strings.Fields(publicRegions)
	profiles, _ := awsconfig.Profiles()
	for _, profile := range profiles {
		if profile.Region != "" {
			names = append(names, profile.Region)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
