package setup

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

var notInSuffix = regexp.MustCompile(`[^a-z0-9]+`)

// SuffixFor spells a profile's name as a label of a host name. It is empty if that cannot be done.
func SuffixFor(profile string) string {
	suffix := strings.Trim(notInSuffix.ReplaceAllString(strings.ToLower(profile), "-"), "-")
	if target.IsKnownRegionForm(suffix) {
		return ""
	}
	return suffix
}

// SetProfiles replaces the blocks that were made from profiles, and says what becomes of each.
// A suffix never moves to another profile in this way, and one that was set up by hand stays as it is.
func SetProfiles(wanted []Block, notes io.Writer) Change {
	say := func(format string, values ...any) { _, _ = fmt.Fprintf(notes, format+"\n", values...) }
	return func(existing []Block) []Block {
		blocks := withoutProfiles(existing)
		for _, block := range wanted {
			profile := block.Flag("profile")
			if obstacle := obstacleTo(block, wanted, existing); obstacle != "" {
				say("Left out profile %q: %s.", profile, obstacle)
				continue
			}
			block.FromProfile = true
			blocks = append(blocks, block)
			say("*.%s.ssm is profile %q, in %s.", block.Suffix, profile, block.Flag("region")+block.Flag("regions"))
		}
		for _, old := range existing {
			if !hasSuffix(blocks, old.Suffix) {
				say("*.%s.ssm is no longer set up for profile %q.", old.Suffix, old.Flag("profile"))
			}
		}
		return blocks
	}
}

// withoutProfiles is the Change that removes the blocks that were made from profiles.
func withoutProfiles(existing []Block) []Block {
	return slices.DeleteFunc(slices.Clone(existing), func(b Block) bool { return b.FromProfile })
}

// obstacleTo says why a profile cannot have its suffix, or nothing if it can.
func obstacleTo(block Block, wanted, existing []Block) string {
	const chooseAnother = "; choose one with `ssm-proxy setup --suffix NAME --profile PROFILE`"
	profile := block.Flag("profile")
	if block.Suffix == "" {
		return "its name cannot be a suffix" + chooseAnother
	}
	for _, old := range existing {
		switch {
		case old.Suffix != block.Suffix:
		case old.Flag("profile") != profile:
			return "its suffix " + block.Suffix + " is in use" + chooseAnother
		case !old.FromProfile:
			return "*." + block.Suffix + ".ssm was set up for it by hand, and stays as it is"
		default:
			return ""
		}
	}
	hasRival := slices.ContainsFunc(wanted, func(other Block) bool {
		return other.Suffix == block.Suffix && other.Flag("profile") != profile
	})
	if hasRival && profile != block.Suffix {
		return "another profile would have the same suffix, " + block.Suffix + chooseAnother
	}
	return ""
}
