package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ssmtypes "github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// The errors of a [Directory] wrap these.
var (
	ErrNotFound  = errors.New("no instance matches")
	ErrAmbiguous = errors.New("several instances match")
)

// maxNameLength fits a tag's longest key and value.
const maxNameLength = 128 + 1 + 256

// mistypedID is far more likely a slip than a Name tag.
var mistypedID = regexp.MustCompile(`^m?i-[0-9a-f]*$`)

// Resolve finds the one instance that name stands for, among its [Directory.Matches].
// A running instance is preferred to a stopped one.
func (d Directory) Resolve(ctx context.Context, name string) (Instance, error) {
	found, err := d.Matches(ctx, name)
	if err != nil {
		return Instance{}, err
	}
	var matches []target.Target
	for _, instance := range found {
		facts := &target.Facts{State: instance.State, Agent: instance.Agent}
		matches = append(matches, target.Target{ID: instance.ID, Name: instance.Name, Facts: facts})
	}
	matches = target.PreferRunning(matches)
	if len(matches) > 1 {
		problem := target.DescribeMatches(name, matches)
		return Instance{}, &Error{Problem: problem, Hint: "Use one of those ids.", Err: ErrAmbiguous}
	}
	return found[slices.IndexFunc(found, func(instance Instance) bool { return instance.ID == matches[0].ID })], nil
}

// Matches finds the instances that name stands for, of which there is at least one. A name is
// an id, a Name tag, a key=value tag, several such tags with commas or plus signs between
// them, a private IP address or a private DNS name. An id needs no call, and gives an Instance
// with only its ID.
//
// Since ssh lower-cases host names, a name matches in any case; one that has
// capitals prefers an exact match. No character is a wildcard. Nodes outside EC2
// are searched only if no EC2 instance matches. A call that fails or is denied fails
// the search, since its answer might have held a match.
func (d Directory) Matches(ctx context.Context, name string) ([]Instance, error) {
	return d.search(ctx, name, target.NodesIfNoInstance)
}

// AllMatches is [Directory.Matches], but always searches the nodes outside EC2 too.
func (d Directory) AllMatches(ctx context.Context, name string) ([]Instance, error) {
	return d.search(ctx, name, target.NodesAlways)
}

// EC2Matches is [Directory.Matches], but never searches the nodes outside EC2.
func (d Directory) EC2Matches(ctx context.Context, name string) ([]Instance, error) {
	return d.search(ctx, name, target.NodesNever)
}

func (d Directory) search(ctx context.Context, name string, when target.NodeSearch) ([]Instance, error) {
	if target.IsID(name) {
		return []Instance{{ID: name}}, nil
	}
	if err := checkName(name); err != nil {
		return nil, err
	}
	if d.Config.Region == "" {
		return nil, errNoRegion()
	}

	found, err := d.searchEC2(ctx, name)
	if err == nil && (when == target.NodesAlways || when == target.NodesIfNoInstance && len(found) == 0) {
		var nodes []Instance
		nodes, err = d.searchNodes(ctx, name)
		found = append(found, nodes...)
	}
	switch {
	case err != nil:
		return nil, Explain(err)
	case len(found) == 0:
		return nil, errNoMatch(name)
	}
	return found, nil
}

func checkName(name string) error {
	switch {
	case mistypedID.MatchString(name):
		return errNotAnID(name)
	case name == "" || utf8.RuneCountInString(name) > maxNameLength || oneLine(name) != strings.TrimSpace(name):
		return &Error{
			Problem: fmt.Sprintf("the target is not one line of 1 to %d characters", maxNameLength),
			Hint:    "Give an id, a Name tag, key=value, or a private IP address or DNS name.",
			Err:     ErrNotFound,
		}
	case len(parseTags(name)) > maxTags:
		return &Error{
			Problem: fmt.Sprintf("the target has more than %d tags", maxTags),
			Hint:    "Leave some out.",
			Err:     ErrNotFound,
		}
	}
	return nil
}

type equality = func(a, b string) bool

// A reading is one way to understand a name: filters for EC2, and a test of what comes back.
type reading struct {
	filters []ec2types.Filter
	matches func(Instance, equality) bool
}

func byFilter(name, pattern string) reading {
	return reading{[]ec2types.Filter{instanceFilter(name, pattern)}, func(Instance, equality) bool { return true }}
}

func byTags(tags []tag) reading {
	matches := func(instance Instance, equal equality) bool { return hasTags(instance, tags, equal) }
	return reading{tagFilters(tags), matches}
}

func byName(name string) reading {
	matches := func(instance Instance, equal equality) bool { return equal(instance.Name, name) }
	return reading{[]ec2types.Filter{instanceFilter("tag:Name", anyCase(name, filterBudget)...)}, matches}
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

const maxFilterLength = 255

func readingsOf(name string) []reading {
	var readings []reading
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

func (d Directory) searchEC2(ctx context.Context, name string) ([]Instance, error) {
	for _, r := range readingsOf(name) {
		candidates, err := d.instances(ctx, r.filters...)
		if errorCode(err) == "InvalidParameterValue" && len(r.filters) > 1 {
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

func (d Directory) searchNodes(ctx context.Context, name string) ([]Instance, error) {
	if _, value, _ := strings.Cut(name, "="); value != "" && name[0] != '=' && !strings.ContainsAny(name, "*?") {
		return d.nodesByTags(ctx, name)
	}
	nodes, err := d.nodes(ctx, nodeFilter("ResourceType", "ManagedInstance"))
	return narrow(nodes, name, func(node Instance, equal equality) bool {
		return equal(node.Name, name) || equal(node.PrivateDNS, name) || node.PrivateIP == name
	}), err
}

// nodesByTags heeds case, since Systems Manager filters on tags but does not return them.
func (d Directory) nodesByTags(ctx context.Context, name string) ([]Instance, error) {
	for _, tags := range tagReadings(name) {
		var filters []ssmtypes.InstanceInformationStringFilter
		for _, wanted := range tags {
			filters = append(filters, nodeFilter("tag:"+wanted.key, wanted.value))
		}
		if slices.ContainsFunc(tags, func(wanted tag) bool { return wanted.value == "" }) {
			continue // It takes no empty value.
		}
		nodes, err := d.nodes(ctx, filters...)
		nodes = slices.DeleteFunc(nodes, func(node Instance) bool { return !strings.HasPrefix(node.ID, "mi-") })
		if err != nil || len(nodes) > 0 {
			return nodes, err
		}
	}
	return nil, nil
}

func narrow(candidates []Instance, name string, matches func(Instance, equality) bool) []Instance {
	keep := func(equal equality) []Instance {
		return slices.DeleteFunc(slices.Clone(candidates), func(instance Instance) bool { return !matches(instance, equal) })
	}
	if name != strings.ToLower(name) {
		if exact := keep(func(a, b string) bool { return a == b }); len(exact) > 0 {
			return exact
		}
	}
	return keep(strings.EqualFold)
}
