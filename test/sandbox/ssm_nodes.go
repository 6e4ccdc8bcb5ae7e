package sandbox

import (
	"cmp"
	"regexp"
	"slices"
	"time"
)

var nodeID = regexp.MustCompile(`^(i-(\w{8}|\w{17})|mi-\w{17})$`)

type nodeInformation struct {
	InstanceID       string `json:"InstanceId"`
	PingStatus       string
	LastPingDateTime int64
	AgentVersion     string
	PlatformType     Platform
	PlatformName     string
	PlatformVersion  string
	ResourceType     string
	Name             string `json:",omitempty"`
	IPAddress        string
	ComputerName     string
	SourceID         string `json:"SourceId"`
	SourceType       string
}

// nodeFilter is one of DescribeInstanceInformation's keys, tags aside.
type nodeFilter struct {
	// of is nil for what no node in the Sandbox has.
	of      func(nodeInformation) string
	allowed []string // Nil allows any value.
}

var nodeFilters = map[string]nodeFilter{
	"InstanceIds":  {of: func(n nodeInformation) string { return n.InstanceID }},
	"AgentVersion": {of: func(n nodeInformation) string { return n.AgentVersion }},
	"SourceIds":    {of: func(n nodeInformation) string { return n.SourceID }},
	"SourceTypes":  {of: func(n nodeInformation) string { return n.SourceType }},
	"PingStatus": {
		func(n nodeInformation) string { return n.PingStatus },
		[]string{"Online", "ConnectionLost", "Inactive"},
	},
	"PlatformTypes": {
		func(n nodeInformation) string { return string(n.PlatformType) },
		[]string{"Linux", "Windows", "MacOS"},
	},
	"ResourceType": {
		func(n nodeInformation) string { return n.ResourceType },
		[]string{"EC2Instance", "ManagedInstance"},
	},
	"IamRole":           {},
	"ActivationIds":     {},
	"AssociationStatus": {},
}

func (s *Sandbox) describeInstanceInformation(r *request) action {
	var in struct {
		Filters    []Filter
		MaxResults *int
		NextToken  string
	}
	r.decode(&in)
	r.call.Filters, r.call.PageToken = in.Filters, in.NextToken
	return func() (reply, *apiError) {
		size := 10
		if in.MaxResults != nil {
			size = *in.MaxResults
		}
		if size < 5 || size > 50 {
			return nil, invalidMember("maxResults")
		}
		nodes := slices.DeleteFunc(s.visibleInstances(r), func(i *Instance) bool { return !i.registered() })
		for _, filter := range in.Filters {
			if (tagAttribute(filter.Name) == nil) != (tagAttribute(in.Filters[0].Name) == nil) {
				return nil, badRequest("InvalidFilterKey", "A tag filter cannot be combined with other filter types.")
			}
			of, failure := nodeAttribute(filter)
			if failure != nil {
				return nil, failure
			}
			nodes = of.keep(nodes, func(value string) bool { return slices.Contains(filter.Values, value) })
		}
		nodes, next, ok := page(nodes, r.pageToken(), min(size, cmp.Or(s.opts.PageSize, size)))
		if !ok {
			return nil, badRequest("InvalidNextToken", "The specified token isn't valid.")
		}
		list := []nodeInformation{}
		for _, node := range nodes {
			list = append(list, node.information())
		}
		return struct {
			InstanceInformationList []nodeInformation
			NextToken               string `json:",omitempty"`
		}{list, next}, nil
	}
}

func nodeAttribute(filter Filter) (attribute, *apiError) {
	if len(filter.Values) == 0 || len(filter.Values) > 100 {
		return nil, invalidMember("filters.member.values")
	}
	if of := tagAttribute(filter.Name); of != nil {
		return of, nil
	}
	kind, known := nodeFilters[filter.Name]
	if !known {
		return nil, badRequest("InvalidFilterKey", "The filter key %s isn't valid.", filter.Name)
	}
	for _, value := range filter.Values {
		switch {
		case filter.Name == "InstanceIds" && !nodeID.MatchString(value):
			return nil, badRequest("InvalidInstanceId", "%s is not a valid instance id.", value)
		case kind.allowed != nil && !slices.Contains(kind.allowed, value):
			return nil, badRequest("InvalidInstanceInformationFilterValue",
				"%s is not a valid value for %s.", value, filter.Name)
		}
	}
	return func(i *Instance) []string {
		if kind.of == nil {
			return nil
		}
		return []string{kind.of(i.information())}
	}, nil
}

// registered reports whether SSM lists the instance.
func (i *Instance) registered() bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return !i.spec.Unmanaged && i.currentState() == Running && !time.Now().Before(i.connectedAt)
}

func (i *Instance) information() nodeInformation {
	n := nodeInformation{
		InstanceID:       i.ID(),
		PingStatus:       "Online",
		LastPingDateTime: time.Now().Add(-time.Minute).Unix(),
		AgentVersion:     i.spec.AgentVersion,
		PlatformType:     i.spec.Platform,
		PlatformName:     i.spec.System.Name,
		PlatformVersion:  i.spec.System.Version,
		ResourceType:     "EC2Instance",
		IPAddress:        i.spec.PrivateIP,
		ComputerName:     i.spec.ComputerName,
		SourceID:         i.ID(),
		SourceType:       "AWS::EC2::Instance",
	}
	if !i.Connected() && !i.spec.StalePing {
		n.PingStatus, n.LastPingDateTime = "ConnectionLost", time.Now().Add(-time.Hour).Unix()
	}
	if i.spec.hybrid() {
		n.Name, n.ResourceType, n.SourceType = i.spec.Name, "ManagedInstance", "AWS::SSM::ManagedInstance"
	}
	return n
}
