package sandbox

import (
	"cmp"
	"net/http"
	"strings"
)

const clustersPath = "/clusters/"

// Cluster is an EKS cluster. To give it a server, pass its endpoint's host and port to Instance.ServeHost.
type Cluster struct {
	Name string
	// Endpoint is a URL. It is empty while the cluster is being created.
	Endpoint string
	CA       []byte // in PEM
	// Region and Account default as an instance's do.
	Region, Account string
}

// AddCluster adds a cluster.
func (s *Sandbox) AddCluster(c Cluster) {
	c.Region, c.Account = cmp.Or(c.Region, s.opts.Region), cmp.Or(c.Account, Account)
	s.fleet.mu.Lock()
	defer s.fleet.mu.Unlock()
	s.fleet.clusters = append(s.fleet.clusters, c)
}

func (s *Sandbox) describeCluster(r *request) action {
	name := strings.TrimPrefix(r.URL.Path, clustersPath)
	r.call.Target = name
	return func() (reply, *apiError) {
		s.fleet.mu.Lock()
		defer s.fleet.mu.Unlock()
		for _, c := range s.fleet.clusters {
			if c.Name != name || r.place() != (place{c.Account, c.Region}) {
				continue
			}
			described := map[string]any{"name": name, "status": "CREATING", "certificateAuthority": struct{}{}}
			if c.Endpoint != "" {
				described["status"], described["endpoint"] = "ACTIVE", c.Endpoint
				described["certificateAuthority"] = map[string][]byte{"data": c.CA}
			}
			return map[string]any{"cluster": described}, nil
		}
		return nil, &apiError{http.StatusNotFound, "ResourceNotFoundException", "No cluster found for name: " + name + "."}
	}
}
