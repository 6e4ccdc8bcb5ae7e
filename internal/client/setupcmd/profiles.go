package setupcmd

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/setup"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// profileBlocks returns a block for each profile that can be used, and tells notes of the others.
// Each names its regions, so that AWS_REGION cannot change what a host name means.
func profileBlocks(
	chosen settings.Settings, existing []setup.Block, reuse bool, notes io.Writer,
) ([]setup.Block, error) {
	profiles, err := awsconfig.Profiles()
	if err != nil {
		return nil, err
	}
	var blocks []setup.Block
	for _, profile := range profiles {
		regions := regionsFor(profile, chosen.Options, existing)
		switch {
		case !profile.HasCredentials:
			_, _ = fmt.Fprintf(notes, "Left out profile %q: it has no credentials.\n", profile.Name)
			continue
		case len(regions) == 0:
			_, _ = fmt.Fprintf(notes, "Left out profile %q: it has no region; --regions gives it some.\n", profile.Name)
			continue
		}
		suffix := setup.SuffixFor(profile.Name)
		where := settings.Flags{"profile": profile.Name, "suffix": suffix, "region": regions[0]}
		if len(regions) > 1 {
			where = settings.Flags{"profile": profile.Name, "suffix": suffix, "regions": strings.Join(regions, ",")}
		}
		route, err := where.Over(chosen.Flags.Without("region", "regions")).Route()
		if err != nil {
			return nil, err
		}
		blocks = append(blocks, setup.Block{Suffix: suffix, Route: route, Reuse: reuse})
	}
	if len(blocks) == 0 {
		return nil, &hint.Error{
			Problem: "there is no AWS profile with credentials and a region",
			Hint:    "Add some to ~/.aws/config, as `aws configure sso` does, or pass --regions.",
		}
	}
	return blocks, nil
}

// regionsFor starts with the profile's own region, so that a suffix finds all that --profile does. With no regions
// given, a suffix keeps those that it has, and a new one gets those that all the others have.
func regionsFor(profile awsconfig.ProfileSummary, options settings.Options, existing []setup.Block) []string {
	if options.Region != "" {
		return []string{options.Region}
	}
	added := options.Regions
	if len(added) == 0 {
		var earlier [][]string
		for _, block := range existing {
			regions := settings.ParseFlags(block.Route.Flags).Regions()
			if block.FromProfile && block.Flag("profile") == profile.Name {
				return regions
			} else if block.FromProfile {
				earlier = append(earlier, regions)
			}
		}
		added = commonRegions(earlier)
	}
	var regions []string
	for _, region := range slices.Concat([]string{profile.Region}, added) {
		if target.IsRegion(region) && !slices.Contains(regions, region) {
			regions = append(regions, region)
		}
	}
	return regions
}

// commonRegions is what an earlier --regions has added to each suffix. Without that flag, each has just one.
func commonRegions(lists [][]string) []string {
	if !slices.ContainsFunc(lists, func(regions []string) bool { return len(regions) > 1 }) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(lists[0]), func(region string) bool {
		return slices.ContainsFunc(lists, func(regions []string) bool { return !slices.Contains(regions, region) })
	})
}
