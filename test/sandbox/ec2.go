package sandbox

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var ec2InstanceID = regexp.MustCompile(`^i-([a-f0-9]{8}|[a-f0-9]{17})$`)

type ec2State struct {
	Code int   `xml:"code"`
	Name State `xml:"name"`
}

func ec2StateOf(state State) ec2State {
	codes := map[State]int{Starting: 0, Running: 16, Terminated: 48, Stopped: 80}
	return ec2State{codes[state], state}
}

type ec2Tag struct {
	Key   string `xml:"key"`
	Value string `xml:"value"`
}

type ec2Instance struct {
	ID    string   `xml:"instanceId"`
	State ec2State `xml:"instanceState"`
	Zone  string   `xml:"placement>availabilityZone"`
	Tags  []ec2Tag `xml:"tagSet>item"`
}

type ec2Reservation struct {
	Owner    string      `xml:"ownerId"`
	Instance ec2Instance `xml:"instancesSet>item"`
}

type ec2StateChange struct {
	ID       string   `xml:"instanceId"`
	Current  ec2State `xml:"currentState"`
	Previous ec2State `xml:"previousState"`
}

func (s *Sandbox) describeInstances(r *request) action {
	ids := instanceIDs(r)
	return func() (reply, *apiError) {
		switch {
		case r.form.Has("Filter.1.Name"):
			return nil, badRequest("InvalidParameterValue", "The filter '%s' is invalid", r.form.Get("Filter.1.Name"))
		case len(ids) > 0 && r.form.Has("MaxResults"):
			return nil, badRequest("InvalidParameterCombination", "The parameter instancesSet cannot be used with the parameter maxResults")
		}
		instances, failure := s.ec2Instances(r, ids)
		if len(ids) == 0 && r.call.Region == s.opts.Region {
			instances = slices.DeleteFunc(slices.Clone(s.instances), func(i *Instance) bool { return !ec2InstanceID.MatchString(i.ID()) })
		}
		var out struct {
			Reservations []ec2Reservation `xml:"reservationSet>item"`
		}
		for _, instance := range instances {
			out.Reservations = append(out.Reservations, ec2Reservation{Account, instance.describe()})
		}
		return out, failure
	}
}

func (i *Instance) describe() ec2Instance {
	out := ec2Instance{ID: i.ID(), State: ec2StateOf(i.State()), Zone: i.sandbox.opts.Region + "a"}
	if i.spec.Name != "" {
		out.Tags = append(out.Tags, ec2Tag{"Name", i.spec.Name})
	}
	for _, key := range slices.Sorted(maps.Keys(i.spec.Tags)) {
		out.Tags = append(out.Tags, ec2Tag{key, i.spec.Tags[key]})
	}
	return out
}

func (s *Sandbox) startInstances(r *request) action {
	ids := instanceIDs(r)
	return func() (reply, *apiError) {
		if len(ids) == 0 {
			return nil, badRequest("MissingParameter", "The request must contain the parameter InstancesSet")
		}
		instances, failure := s.ec2Instances(r, ids)
		var out struct {
			Changes []ec2StateChange `xml:"instancesSet>item"`
		}
		for _, instance := range instances {
			before, after := instance.start()
			if before == Terminated {
				return nil, badRequest("IncorrectInstanceState", "The instance '%s' is not in a state from which it can be started.", instance.ID())
			}
			out.Changes = append(out.Changes, ec2StateChange{instance.ID(), ec2StateOf(after), ec2StateOf(before)})
		}
		return out, failure
	}
}

// instanceIDs reads the InstanceId list, and notes it in r's record.
func instanceIDs(r *request) []string {
	var ids []string
	for {
		name := "InstanceId." + strconv.Itoa(len(ids)+1)
		if !r.form.Has(name) {
			r.call.Target = strings.Join(ids, ",")
			return ids
		}
		ids = append(ids, r.form.Get(name))
	}
}

func (s *Sandbox) ec2Instances(r *request, ids []string) ([]*Instance, *apiError) {
	var instances []*Instance
	for _, id := range ids {
		if !ec2InstanceID.MatchString(id) {
			return nil, badRequest("InvalidInstanceID.Malformed", "Invalid id: %q", id)
		}
		instance := s.visibleInstance(r, id)
		if instance == nil {
			return nil, badRequest("InvalidInstanceID.NotFound", "The instance ID '%s' does not exist", id)
		}
		instances = append(instances, instance)
	}
	return instances, nil
}
