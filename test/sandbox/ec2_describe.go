package sandbox

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// EmptyPages says which of DescribeInstances' listings begin with a page that
// has a token and nothing else. A call that names its instances is never paged.
type EmptyPages int

// The choices of EmptyPages.
const (
	// SometimesEmpty is the first listing, the third, and so on.
	SometimesEmpty EmptyPages = iota
	AlwaysEmpty
	NeverEmpty
)

const (
	maxEC2Page      = 1000
	maxFilterValues = 200
)

type ec2Tag struct {
	Key   string `xml:"key"`
	Value string `xml:"value"`
}

type ec2Address struct {
	IP      string `xml:"privateIpAddress"`
	Primary bool   `xml:"primary"`
}

type ec2Interface struct {
	Addresses []ec2Address `xml:"privateIpAddressesSet>item"`
}

type ec2Instance struct {
	ID              string         `xml:"instanceId"`
	State           ec2State       `xml:"instanceState"`
	StateReason     string         `xml:"stateReason>message,omitempty"`
	Zone            string         `xml:"placement>availabilityZone"`
	Type            string         `xml:"instanceType"`
	Image           string         `xml:"imageId"`
	Launched        string         `xml:"launchTime"`
	PrivateIP       string         `xml:"privateIpAddress,omitempty"`
	PrivateDNS      string         `xml:"privateDnsName"`
	VPC             string         `xml:"vpcId,omitempty"`
	Subnet          string         `xml:"subnetId,omitempty"`
	Platform        string         `xml:"platform,omitempty"`
	PlatformDetails string         `xml:"platformDetails"`
	Interfaces      []ec2Interface `xml:"networkInterfaceSet>item"`
	Tags            []ec2Tag       `xml:"tagSet>item"`
}

type ec2Reservation struct {
	Owner    string      `xml:"ownerId"`
	Instance ec2Instance `xml:"instancesSet>item"`
}

type describeInstancesOutput struct {
	Reservations []ec2Reservation `xml:"reservationSet>item"`
	NextToken    string           `xml:"nextToken,omitempty"`
}

var ec2Attributes = map[string]attribute{
	"instance-id":         func(i *Instance) []string { return []string{i.ID()} },
	"instance-state-name": func(i *Instance) []string { return []string{string(i.State())} },
	"availability-zone":   func(i *Instance) []string { return []string{i.spec.Zone} },
	"private-ip-address":  func(i *Instance) []string { return i.whileAttached(i.spec.PrivateIP) },
	"private-dns-name":    func(i *Instance) []string { return i.whileAttached(i.spec.PrivateDNS) },
	"tag-value":           func(i *Instance) []string { return slices.Collect(maps.Values(i.spec.allTags())) },

	"network-interface.addresses.private-ip-address": (*Instance).addresses,
}

func (s *Sandbox) describeInstances(r *request) action {
	ids, filters := instanceIDs(r), ec2Filters(r)
	return func() (reply, *apiError) {
		size, err := strconv.Atoi(cmp.Or(r.form.Get("MaxResults"), strconv.Itoa(maxEC2Page)))
		switch {
		case len(ids) > 0 && r.form.Has("MaxResults"):
			return nil, badRequest("InvalidParameterCombination",
				"The parameter instancesSet cannot be used with the parameter maxResults")
		case err != nil || size < 5 || size > maxEC2Page:
			return nil, badRequest("InvalidParameterValue", "Value ( %s ) for parameter maxResults is invalid.",
				r.form.Get("MaxResults"))
		}
		instances, failure := s.selectInstances(r, ids, filters)
		if failure != nil {
			return nil, failure
		}
		var out describeInstancesOutput
		if len(ids) == 0 {
			token := r.pageToken()
			size = min(size, cmp.Or(s.opts.PageSize, size))
			if token == "" && s.beginsEmpty() {
				return describeInstancesOutput{NextToken: pageToken(0)}, nil
			}
			var ok bool
			if instances, out.NextToken, ok = page(instances, token, size); !ok {
				return nil, badRequest("InvalidParameterValue", "Unable to parse pagination token")
			}
		}
		for _, instance := range instances {
			out.Reservations = append(out.Reservations, instance.reservation())
		}
		return out, nil
	}
}

func (s *Sandbox) beginsEmpty() bool {
	return s.opts.EmptyPages == AlwaysEmpty || s.opts.EmptyPages == SometimesEmpty && s.listings.Add(1)%2 == 1
}

func (s *Sandbox) selectInstances(r *request, ids []string, filters []Filter) ([]*Instance, *apiError) {
	instances, failure := s.ec2Instances(r, ids)
	if failure != nil {
		return nil, failure
	}
	if len(ids) == 0 {
		instances = slices.DeleteFunc(s.visibleInstances(r), func(i *Instance) bool { return i.spec.hybrid() })
	}
	values := 0
	for _, filter := range filters {
		of, known := ec2Attributes[filter.Name]
		if !known {
			of = tagAttribute(filter.Name)
		}
		values += len(filter.Values)
		switch {
		case of == nil || len(filter.Values) == 0:
			return nil, invalidFilter(filter)
		case values > maxFilterValues:
			return nil, badRequest("FilterLimitExceeded",
				"The maximum number of filter values specified on a single call is %d", maxFilterValues)
		}
		instances = of.keep(instances, filter.pattern().MatchString)
	}
	return instances, nil
}

// whileAttached hides what a terminated instance has lost with its network interface.
func (i *Instance) whileAttached(values ...string) []string {
	if i.State() == Terminated {
		return nil
	}
	return values
}

func (i *Instance) addresses() []string {
	return i.whileAttached(append([]string{i.spec.PrivateIP}, i.spec.SecondaryIPs...)...)
}

func (i *Instance) reservation() ec2Reservation {
	out := ec2Instance{
		ID:              i.ID(),
		State:           ec2StateOf(i.State()),
		StateReason:     i.stateReason(),
		Zone:            i.spec.Zone,
		Type:            i.spec.Type,
		Image:           i.spec.Image,
		Launched:        i.spec.Launched.UTC().Format("2006-01-02T15:04:05.000Z"),
		PlatformDetails: cmp.Or(i.spec.System.Details, freeLinux),
	}
	if i.spec.Platform == Windows {
		out.Platform = strings.ToLower(string(Windows))
	}
	if addresses := i.addresses(); addresses != nil {
		out.PrivateIP, out.PrivateDNS = i.spec.PrivateIP, i.spec.PrivateDNS
		out.VPC = cmp.Or(i.spec.VPC, DefaultVPC)
		out.Subnet = cmp.Or(i.spec.Subnet, DefaultSubnet)
		out.Interfaces = make([]ec2Interface, 1)
		for n, ip := range addresses {
			out.Interfaces[0].Addresses = append(out.Interfaces[0].Addresses, ec2Address{ip, n == 0})
		}
	}
	tags := i.spec.allTags()
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		out.Tags = append(out.Tags, ec2Tag{key, tags[key]})
	}
	return ec2Reservation{i.spec.Account, out}
}
