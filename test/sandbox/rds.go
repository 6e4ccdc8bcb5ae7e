package sandbox

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"net/http"
	"strings"
)

// Database is an RDS instance or cluster. To give it a server, pass its Host and Port to Instance.ServeHost.
type Database struct {
	// Name is in lower case, as RDS keeps it.
	Name    string
	Cluster bool
	// Port is 5432 by default.
	Port int
	// Engine is "postgres" by default.
	Engine string
	// PasswordsOnly turns IAM authentication off.
	PasswordsOnly bool
	// Status is "available" by default. While it is "creating" there is no endpoint.
	Status string
	// Region and Account default as an instance's do.
	Region  string
	Account string
}

// Host returns the database's endpoint, which for a cluster is the writer's.
func (d Database) Host() string {
	if d.Cluster {
		return d.endpoint("cluster-")
	}
	return d.endpoint("")
}

// ReaderHost returns a cluster's reader endpoint.
func (d Database) ReaderHost() string { return d.endpoint("cluster-ro-") }

func (d Database) endpoint(kind string) string {
	return fmt.Sprintf("%s.%sc%s.%s.rds.test", d.Name, kind, d.Account, d.Region)
}

// AddDatabase adds a database, and returns it with the defaults filled in.
func (s *Sandbox) AddDatabase(d Database) Database {
	d.Port = cmp.Or(d.Port, 5432)
	d.Engine = cmp.Or(d.Engine, "postgres")
	d.Status = cmp.Or(d.Status, "available")
	d.Region = cmp.Or(d.Region, s.opts.Region)
	d.Account = cmp.Or(d.Account, Account)
	s.fleet.mu.Lock()
	defer s.fleet.mu.Unlock()
	s.fleet.databases = append(s.fleet.databases, d)
	return d
}

// visibleDatabases returns the instances or the clusters: all of them, or the one that has the name in any case.
func (s *Sandbox) visibleDatabases(r *request, clusters bool, name string) []Database {
	s.fleet.mu.Lock()
	defer s.fleet.mu.Unlock()
	var found []Database
	for _, d := range s.fleet.databases {
		named := name == "" || strings.EqualFold(name, d.Name)
		if named && d.Cluster == clusters && r.place() == (place{d.Account, d.Region}) {
			found = append(found, d)
		}
	}
	return found
}

type dbEndpoint struct {
	Address string
	Port    int
}

type dbInstance struct {
	Name     string `xml:"DBInstanceIdentifier"`
	Status   string `xml:"DBInstanceStatus"`
	Endpoint *dbEndpoint
	Engine   string
	IAM      bool `xml:"IAMDatabaseAuthenticationEnabled"`
}

func (s *Sandbox) describeDBInstances(r *request) action {
	name := r.form.Get("DBInstanceIdentifier")
	r.call.Target = name
	return func() (reply, *apiError) {
		var out struct {
			XMLName   xml.Name     `xml:"DescribeDBInstancesResult"`
			Instances []dbInstance `xml:"DBInstances>DBInstance"`
		}
		for _, d := range s.visibleDatabases(r, false, name) {
			instance := dbInstance{Name: d.Name, Status: d.Status, Engine: d.Engine, IAM: !d.PasswordsOnly}
			if d.Status != "creating" {
				instance.Endpoint = &dbEndpoint{d.Host(), d.Port}
			}
			out.Instances = append(out.Instances, instance)
		}
		if name != "" && len(out.Instances) == 0 {
			return nil, &apiError{http.StatusNotFound, "DBInstanceNotFound", "DBInstance " + name + " not found."}
		}
		return out, nil
	}
}

type dbCluster struct {
	Name           string `xml:"DBClusterIdentifier"`
	Status         string
	Endpoint       string `xml:",omitempty"`
	ReaderEndpoint string `xml:",omitempty"`
	Port           int
	Engine         string
	IAM            bool `xml:"IAMDatabaseAuthenticationEnabled"`
}

func (s *Sandbox) describeDBClusters(r *request) action {
	name := r.form.Get("DBClusterIdentifier")
	r.call.Target = name
	return func() (reply, *apiError) {
		var out struct {
			XMLName  xml.Name    `xml:"DescribeDBClustersResult"`
			Clusters []dbCluster `xml:"DBClusters>DBCluster"`
		}
		for _, d := range s.visibleDatabases(r, true, name) {
			cluster := dbCluster{Name: d.Name, Status: d.Status, Port: d.Port, Engine: d.Engine, IAM: !d.PasswordsOnly}
			if d.Status != "creating" {
				cluster.Endpoint = d.Host()
				cluster.ReaderEndpoint = d.ReaderHost()
			}
			out.Clusters = append(out.Clusters, cluster)
		}
		if name != "" && len(out.Clusters) == 0 {
			return nil, &apiError{http.StatusNotFound, "DBClusterNotFoundFault", "DBCluster " + name + " not found."}
		}
		return out, nil
	}
}
