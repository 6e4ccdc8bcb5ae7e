package sandbox

import (
	"fmt"
	"net"
	"slices"
	"sync"
)

// fleet is the instances of every account and region.
type fleet struct {
	mu          sync.Mutex
	instances   []*Instance
	byID        map[string]*Instance
	tasks       []Task
	databases   []Database
	clusters    []Cluster
	emptyGroups []string
	closed      bool
}

// place is a region of an account. Nothing is visible from another.
type place struct{ account, region string }

func (r *request) place() place { return place{r.caller.account, r.call.Region} }

func (i *Instance) place() place { return place{i.spec.Account, i.spec.Region} }

// AddInstance launches another instance. To replace one, set it Terminated and
// add another with its name.
func (s *Sandbox) AddInstance(spec InstanceSpec) (*Instance, error) {
	f := &s.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	spec = spec.withDefaults(s.opts.Region, len(f.instances))
	if s.opts.RealUser {
		spec.Users = []string{s.realUser}
	}
	switch {
	case f.closed:
		return nil, net.ErrClosed
	case f.byID[spec.ID] != nil:
		return nil, fmt.Errorf("two instances have the id %s", spec.ID)
	}
	instance := newInstance(s, spec)
	f.byID[spec.ID] = instance
	f.instances = append(f.instances, instance)
	return instance, nil
}

// Instances returns those of Options.Instances, in order, then those added since.
func (s *Sandbox) Instances() []*Instance {
	s.fleet.mu.Lock()
	defer s.fleet.mu.Unlock()
	return slices.Clone(s.fleet.instances)
}

// Instance returns the instance with the id, or nil.
func (s *Sandbox) Instance(id string) *Instance {
	s.fleet.mu.Lock()
	defer s.fleet.mu.Unlock()
	return s.fleet.byID[id]
}

// close refuses further instances, and returns those that there are.
func (f *fleet) close() []*Instance {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	return f.instances
}

// hostOf returns the instance that is, or runs, an SSM target; or nil.
func (s *Sandbox) hostOf(target string) *Instance {
	if tasks := s.fleet.tasksWhere(func(t Task) bool { return t.serves(target) }); len(tasks) > 0 {
		return tasks[0].instance
	}
	return s.Instance(target)
}

// visibleInstance finds a target's instance where r was signed for.
func (s *Sandbox) visibleInstance(r *request, target string) *Instance {
	if instance := s.hostOf(target); instance != nil && instance.place() == r.place() {
		return instance
	}
	return nil
}

func (s *Sandbox) visibleInstances(r *request) []*Instance {
	return slices.DeleteFunc(s.Instances(), func(i *Instance) bool { return i.place() != r.place() })
}
