package resolve

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// maxNameLength fits a tag's longest key and value.
const maxNameLength = 128 + 1 + 256

// search finds the instances that a name other than an id stands for, of which there is at least one. The name is
// a Name tag, a key=value tag, several such tags with commas or plus signs between
// them, a private IP address or a private DNS name.
//
// Since ssh lower-cases host names, a name matches in any case; one that has
// capitals prefers an exact match. No character is a wildcard. A call that fails or is denied fails
// the search, since its answer might have held a match.
func (d directory) search(ctx context.Context, name string, when target.NodeSearch) ([]target.Target, error) {
	found, err := d.searchEC2(ctx, name)
	if err == nil && (when == target.NodesAlways || when == target.NodesIfNoInstance && len(found) == 0) {
		var nodes []target.Target
		nodes, err = d.searchNodes(ctx, name)
		found = append(found, nodes...)
	}
	switch {
	case err != nil:
		return nil, awsapi.Explain(err)
	case len(found) == 0:
		return nil, errNoMatch(name)
	}
	return found, nil
}

func checkName(name string) error {
	switch {
	case target.LooksLikeID(name):
		return target.NotAnID(name)
	case name == "", utf8.RuneCountInString(name) > maxNameLength,
		strings.ContainsFunc(strings.TrimSpace(name), unicode.IsControl):
		return &hint.Error{
			Problem: fmt.Sprintf("the target is not one line of 1 to %d characters", maxNameLength),
			Hint:    "Give an id, a Name tag, key=value, or a private IP address or DNS name.",
			Err:     target.ErrNotFound,
		}
	case len(parseTags(name)) > maxTags:
		return &hint.Error{
			Problem: fmt.Sprintf("the target has more than %d tags", maxTags),
			Hint:    "Leave some out.",
			Err:     target.ErrNotFound,
		}
	}
	return nil
}

type equality = func(a, b string) bool

// An interpretation is one way to understand a name: filters for EC2, and a test of what comes back.
type interpretation struct {
	filters []ec2types.Filter
	matches func(target.Target, equality) bool
}

func byFilter(name, pattern string) interpretation {
	always := func(target.Target, equality) bool { return true }
	return interpretation{[]ec2types.Filter{instanceFilter(name, pattern)}, always}
}

func byTags(tags []tag) interpretation {
	matches := func(instance target.Target, equal equality) bool { return hasTags(instance, tags, equal) }
	return interpretation{tagFilters(tags), matches}
}

func byName(name string) interpretation {
	matches := func(instance target.Target, equal equality) bool { return equal(instance.Name, name) }
	return interpretation{[]ec2types.Filter{instanceFilter("tag:Name", anyCase(name, filterBudget)...)}, matches}
}

// tagReadings takes the whole text for one tag first, since a value may hold any character.
func tagReadings(name string) [][]tag {
	var readings [][]tag
	if key, value, ok := strings.Cut(name, "="); ok && key != "" {
		readings = append(readings, []tag{{key, value}})
	}
	if several := parseTags(name); several != nil {
		readings = append(readings, several)
	}
	return readings
}

func interpretationsOf(name string) []interpretation {
	var readings []interpretation
	if ip, err := netip.ParseAddr(name); err == nil && ip.Is4() {
		readings = append(readings,
			byFilter("private-ip-address", name),
			byFilter("network-interface.addresses.private-ip-address", name))
	}
	if key, value, ok := strings.Cut(name, "="); ok && key != "" {
		readings = append(readings, byTags([]tag{{key, value}}))
	}
	dns := literal.Replace(strings.ToLower(name))
	if strings.HasSuffix(dns, ".internal") {
		readings = append(readings, byFilter("private-dns-name", dns))
	}
	if utf8.RuneCountInString(name) <= maxFilterLength {
		readings = append(readings, byName(name))
	}
	if strings.HasPrefix(dns, "ip-") {
		readings = append(readings, byFilter("private-dns-name", dns+".*"))
	}
	if several := parseTags(name); several != nil {
		readings = append(readings, byTags(several))
	}
	return readings
}

func (d directory) searchEC2(ctx context.Context, name string) ([]target.Target, error) {
	for _, r := range interpretationsOf(name) {
		candidates, err := d.instances(ctx, r.filters...)
		if awsapi.ErrorCode(err) == "InvalidParameterValue" && len(r.filters) > 1 {
			// The first filter is one that EC2 documents, and lets every match through.
			candidates, err = d.instances(ctx, r.filters[0])
		}
		if err != nil {
			return nil, err
		}
		if found := narrow(candidates, name, r.matches); len(found) > 0 {
			return found, nil
		}
	}
	return nil, nil
}

func (d directory) searchNodes(ctx context.Context, name string) ([]target.Target, error) {
	if _, value, _ := strings.Cut(name, "="); value != "" && name[0] != '=' && !strings.ContainsAny(name, "*?") {
		return d.nodesByTags(ctx, name)
	}
	nodes, err := d.nodes(ctx, nodeFilter("ResourceType", "ManagedInstance"))
	return narrow(nodes, name, func(node target.Target, equal equality) bool {
		return equal(node.Name, name) || equal(node.PrivateDNS, name) || node.PrivateIP == name
	}), err
}

// nodesByTags is case-sensitive, since Systems Manager filters on tags but does not return them.
func (d directory) nodesByTags(ctx context.Context, name string) ([]target.Target, error) {
	for _, tags := range tagReadings(name) {
		var filters []nodeCondition
		for _, wanted := range tags {
			filters = append(filters, nodeFilter("tag:"+wanted.key, wanted.value))
		}
		if slices.ContainsFunc(tags, func(wanted tag) bool { return wanted.value == "" }) {
			continue // It takes no empty value.
		}
		nodes, err := d.nodes(ctx, filters...)
		nodes = slices.DeleteFunc(nodes, func(node target.Target) bool { return !strings.HasPrefix(node.ID, "mi-") })
		if err != nil || len(nodes) > 0 {
			return nodes, err
		}
	}
	return nil, nil
}

func narrow(candidates []target.Target, name string, matches func(target.Target, equality) bool) []target.Target {
	keep := func(equal equality) []target.Target {
		return slices.DeleteFunc(slices.Clone(candidates), func(t target.Target) bool { return !matches(t, equal) })
	}
	if name != strings.ToLower(name) {
		if exact := keep(func(a, b string) bool { return a == b }); len(exact) > 0 {
			return exact
		}
	}
	return keep(strings.EqualFold)
}
