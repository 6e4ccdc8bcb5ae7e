package resolve

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// DatabasePrefix begins the name of an RDS instance or cluster.
const DatabasePrefix = "rds:"

// databasesAreNoTargets is the Source for someone who gives rds:NAME in a target's place.
type databasesAreNoTargets struct{}

func (databasesAreNoTargets) Matches(context.Context, target.Query) ([]target.Target, error) {
	return nil, &hint.Error{
		Problem: "a database has no agent, so it is reached through an instance or a container",
		Hint:    "Write `ssm-proxy forward TARGET -L PORT:rds:NAME`.",
	}
}

// A Database is where an RDS instance or cluster listens.
type Database struct {
	Host string
	Port int
}

// FindDatabase looks up NAME, which is an instance or a cluster's writer, or NAME/reader.
func FindDatabase(ctx context.Context, configs awsapi.Source, scope target.Scope, text string) (Database, error) {
	client, err := clientFor(ctx, configs, scope)
	if err != nil {
		return Database{}, err
	}
	name, wantsReader := strings.CutSuffix(text, "/reader")
	var instance *awsapi.DBInstance
	var instanceErr error
	var asking sync.WaitGroup
	if !wantsReader {
		asking.Go(func() { instance, instanceErr = client.DescribeDBInstance(ctx, name) })
	}
	cluster, clusterErr := client.DescribeDBCluster(ctx, name)
	asking.Wait()

	// Either call could have found a second database of that name.
	if err := cmp.Or(instanceErr, clusterErr); err != nil {
		return Database{}, err
	}
	switch {
	case instance != nil && cluster != nil:
		return Database{}, &hint.Error{
			Problem: fmt.Sprintf("both an RDS instance and a cluster are named %q", name),
			Hint: fmt.Sprintf("Give the host and port of one: %s:%d or %s:%d.",
				instance.Host, instance.Port, cluster.Host, cluster.Port),
		}
	case instance != nil:
		return listening(name, instance.Status, Database{instance.Host, instance.Port})
	case cluster != nil && wantsReader:
		return listening(name, cluster.Status, Database{cluster.ReaderHost, cluster.Port})
	case cluster != nil:
		return listening(name, cluster.Status, Database{cluster.Host, cluster.Port})
	}
	kinds := "instance or cluster"
	if wantsReader {
		kinds = "cluster"
	}
	return Database{}, &MissingError{
		Problem: fmt.Sprintf("there is no RDS %s %q in %s", kinds, name, client.Config.Region),
		Hint:    "It is looked for in the target's account and region. For one elsewhere, give its host and port.",
	}
}

// listening refuses only a database that surely takes no connection. Most do while they are changed or backed up.
func listening(name, status string, database Database) (Database, error) {
	if status == "stopped" || status == "stopping" {
		return Database{}, &MissingError{
			Problem: fmt.Sprintf("the database %q is %s", name, status),
			Hint:    "Start it, and try again once it is available.",
			Exists:  true,
		}
	}
	if database.Host == "" || database.Port == 0 {
		return Database{}, &MissingError{
			Problem: fmt.Sprintf("the database %q has no endpoint, and is %s", name, status),
			Hint:    "Try again once it is available.",
			Exists:  true,
		}
	}
	return database, nil
}
