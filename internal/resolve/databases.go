package resolve

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/rds"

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

	Engine string // as RDS names it, such as "aurora-postgresql"
	Name   string // of the first database in it, if it has one
	// TakesTokens says that IAM authentication is on.
	TakesTokens bool
}

// A server is an RDS instance, or one endpoint of a cluster. It has no Host while it is being created.
type server struct {
	Database
	status string
}

// FindDatabase looks up NAME, which is an instance or a cluster's writer, or NAME/reader.
func FindDatabase(ctx context.Context, configs awsapi.Source, scope target.Scope, text string) (Database, error) {
	config, err := configIn(ctx, configs, scope)
	if err != nil {
		return Database{}, err
	}
	client := rds.NewFromConfig(config)
	name, wantsReader := strings.CutSuffix(text, "/reader")
	var instance *server
	var instanceErr error
	var lookup sync.WaitGroup
	if !wantsReader {
		lookup.Go(func() { instance, instanceErr = findDBInstance(ctx, client, name) })
	}
	cluster, clusterErr := findDBCluster(ctx, client, name, wantsReader)
	lookup.Wait()

	// Either call could have found a second database of that name.
	if err := cmp.Or(instanceErr, clusterErr); err != nil {
		return Database{}, err
	}
	if instance != nil && cluster != nil {
		return Database{}, &hint.Error{
			Problem: fmt.Sprintf("both an RDS instance and a cluster are named %q", name),
			Hint: fmt.Sprintf("Give the host and port of one: %s:%d or %s:%d.",
				instance.Host, instance.Port, cluster.Host, cluster.Port),
		}
	}
	if found := cmp.Or(instance, cluster); found != nil {
		return listening(name, found.status, found.Database)
	}
	kinds := "instance or cluster"
	if wantsReader {
		kinds = "cluster"
	}
	return Database{}, &MissingError{
		Problem: fmt.Sprintf("there is no RDS %s %q in %s", kinds, name, config.Region),
		Hint:    "It is looked for in the target's account and region. For one elsewhere, give its host and port.",
	}
}

func findDBInstance(ctx context.Context, client *rds.Client, name string) (*server, error) {
	reply, err := client.DescribeDBInstances(ctx, &rds.DescribeDBInstancesInput{DBInstanceIdentifier: &name})
	if err != nil || len(reply.DBInstances) == 0 {
		return nil, ignoreCode(err, "DBInstanceNotFound")
	}
	instance := reply.DBInstances[0]
	found := &server{status: aws.ToString(instance.DBInstanceStatus), Database: Database{
		Engine: aws.ToString(instance.Engine), Name: aws.ToString(instance.DBName),
		TakesTokens: aws.ToBool(instance.IAMDatabaseAuthenticationEnabled),
	}}
	if endpoint := instance.Endpoint; endpoint != nil {
		found.Host, found.Port = aws.ToString(endpoint.Address), int(aws.ToInt32(endpoint.Port))
	}
	return found, nil
}

func findDBCluster(ctx context.Context, client *rds.Client, name string, reader bool) (*server, error) {
	reply, err := client.DescribeDBClusters(ctx, &rds.DescribeDBClustersInput{DBClusterIdentifier: &name})
	if err != nil || len(reply.DBClusters) == 0 {
		return nil, ignoreCode(err, "DBClusterNotFound")
	}
	cluster := reply.DBClusters[0]
	host := cluster.Endpoint
	if reader {
		host = cluster.ReaderEndpoint
	}
	return &server{status: aws.ToString(cluster.Status), Database: Database{
		Host: aws.ToString(host), Port: int(aws.ToInt32(cluster.Port)),
		Engine: aws.ToString(cluster.Engine), Name: aws.ToString(cluster.DatabaseName),
		TakesTokens: aws.ToBool(cluster.IAMDatabaseAuthenticationEnabled),
	}}, nil
}

// ignoreCode drops an error that has the code. RDS ends some of its codes in "Fault", and not others.
func ignoreCode(err error, code string) error {
	if strings.TrimSuffix(awsapi.ErrorCode(err), "Fault") == code {
		return nil
	}
	return err
}

// listening rejects only a database that is certainly down. Most accept connections while being modified or backed up.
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
