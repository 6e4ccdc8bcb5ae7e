package awsapi

import (
	"context"
	"encoding/xml"
	"net/url"
	"strings"
)

// A DBInstance is one database server. While it is being created it has no Host.
type DBInstance struct {
	Status string `xml:"DBInstanceStatus"`
	Host   string `xml:"Endpoint>Address"`
	Port   int    `xml:"Endpoint>Port"`
}

// A DBCluster is an Aurora or Multi-AZ cluster. Its Host leads to the writer.
type DBCluster struct {
	Status     string
	Host       string `xml:"Endpoint"`
	ReaderHost string `xml:"ReaderEndpoint"`
	Port       int
}

// DescribeDBInstance returns the instance with a name in any case, or nil if there is none.
func (c Client) DescribeDBInstance(ctx context.Context, name string) (*DBInstance, error) {
	var output struct {
		XMLName   xml.Name     `xml:"DescribeDBInstancesResponse"`
		Instances []DBInstance `xml:"DescribeDBInstancesResult>DBInstances>DBInstance"`
	}
	err := c.callQuery(ctx, rds, "DescribeDBInstances", url.Values{"DBInstanceIdentifier": {name}}, &output)
	if err != nil || len(output.Instances) == 0 {
		return nil, unlessCode(err, "DBInstanceNotFound")
	}
	return &output.Instances[0], nil
}

// DescribeDBCluster returns the cluster with a name in any case, or nil if there is none.
func (c Client) DescribeDBCluster(ctx context.Context, name string) (*DBCluster, error) {
	var output struct {
		XMLName  xml.Name    `xml:"DescribeDBClustersResponse"`
		Clusters []DBCluster `xml:"DescribeDBClustersResult>DBClusters>DBCluster"`
	}
	err := c.callQuery(ctx, rds, "DescribeDBClusters", url.Values{"DBClusterIdentifier": {name}}, &output)
	if err != nil || len(output.Clusters) == 0 {
		return nil, unlessCode(err, "DBClusterNotFound")
	}
	return &output.Clusters[0], nil
}

// unlessCode drops an error that has the code. RDS ends some of its codes in "Fault", and not others.
func unlessCode(err error, code string) error {
	if strings.TrimSuffix(ErrorCode(err), "Fault") == code {
		return nil
	}
	return err
}
