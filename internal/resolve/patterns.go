package resolve

import (
	"math/bits"
	"slices"
	"strings"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const (
	// filterBudget stays under the 200 filter values that EC2 takes in one call.
	filterBudget = 192
	// maxSpellings keeps a request small. Six fixed letters already let few other names through.
	maxSpellings = 64
)

var literal = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`)

// anyCase returns at most limit patterns for EC2's case-sensitive filters, which together let
// every spelling of text through. As many letters as the limit allows are spelt out in both cases.
// The rest are wildcards, so other texts may get through too.
func anyCase(text string, limit int) []string {
	pattern := []byte(literal.Replace(text))
	var letters []int
	for i, c := range pattern {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' {
			letters = append(letters, i)
		}
	}
	wild := slices.Clone(pattern)
	for _, position := range letters {
		wild[position] = '?'
	}

	patterns := []string{string(wild)}
	spelt := min(len(letters), bits.Len(uint(min(limit, maxSpellings)))-1)
	for n := range spelt {
		// Names in a fleet share their starts and their ends, so the letters are spread out.
		position := letters[(2*n+1)*len(letters)/(2*spelt)]
		letter := string(pattern[position])
		var longer []string
		for _, earlier := range patterns {
			before := earlier[:position]
			after := earlier[position+1:]
			longer = append(longer, before+strings.ToLower(letter)+after, before+strings.ToUpper(letter)+after)
		}
		patterns = longer
	}
	return patterns
}

// A tag is one condition of a lookup.
type tag struct{ key, value string }

const maxTags = 10

// parseTags reads KEY=VALUE conditions with a comma between them, or a plus, since ssh refuses
// commas in host names. It returns nothing unless there are several.
func parseTags(name string) []tag {
	separator := ","
	if !strings.Contains(name, separator) {
		separator = "+"
	}
	var tags []tag
	for part := range strings.SplitSeq(name, separator) {
		key, value, ok := strings.Cut(part, "=")
		switch {
		case ok && key != "":
			tags = append(tags, tag{key, value})
		case len(tags) > 0:
			tags[len(tags)-1].value += separator + part
		default:
			return nil
		}
	}
	if len(tags) < 2 {
		return nil
	}
	return tags
}

// tagValueFilter is one that EC2 has long taken, though its reference no longer lists it.
const tagValueFilter = "tag-value"

// tagFilters cannot use tag:KEY, whose key must be in the right case. Keys and values are
// filtered apart instead. Whether EC2 joins repeated filters by "and" or by "or", or applies only
// one, every match gets through.
func tagFilters(tags []tag) []ec2types.Filter {
	limit := filterBudget / (2 * len(tags))
	var filters []ec2types.Filter
	for _, wanted := range tags {
		filters = append(filters, instanceFilter("tag-key", anyCase(wanted.key, limit)...))
		if wanted.value != "" {
			filters = append(filters, instanceFilter(tagValueFilter, anyCase(wanted.value, limit)...))
		}
	}
	return filters
}

func hasTags(instance target.Target, tags []tag, equal equality) bool {
	has := func(wanted tag) bool {
		for key, value := range instance.Tags {
			if equal(key, wanted.key) && equal(value, wanted.value) {
				return true
			}
		}
		return false
	}
	for _, wanted := range tags {
		if !has(wanted) {
			return false
		}
	}
	return true
}
