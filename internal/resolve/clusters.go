package resolve

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/url"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// ClusterPrefix begins the name of an EKS cluster.
const ClusterPrefix = "eks:"

// A Cluster is where an EKS cluster's API server listens.
type Cluster struct {
	Host string
	Port int
	CA   []byte // in PEM
}

// FindCluster looks up an EKS cluster by its name.
func FindCluster(ctx context.Context, configs awsapi.Source, scope target.Scope, name string) (Cluster, error) {
	config, err := configIn(ctx, configs, scope)
	if err != nil {
		return Cluster{}, err
	}
	reply, err := eks.NewFromConfig(config).DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
	if awsapi.ErrorCode(err) == "ResourceNotFoundException" {
		return Cluster{}, &MissingError{
			Problem: fmt.Sprintf("there is no EKS cluster %q in %s", name, config.Region),
			Hint:    "It is looked for in the target's account and region.",
		}
	}
	if err != nil {
		return Cluster{}, err
	}
	found := cmp.Or(reply.Cluster, &types.Cluster{})
	endpoint, urlErr := url.Parse(aws.ToString(found.Endpoint))
	authority := cmp.Or(found.CertificateAuthority, &types.Certificate{})
	ca, caErr := base64.StdEncoding.DecodeString(aws.ToString(authority.Data))
	if urlErr != nil || endpoint.Hostname() == "" || caErr != nil || len(ca) == 0 {
		return Cluster{}, &MissingError{
			Problem: fmt.Sprintf("the cluster %q has no endpoint or no CA, and is %q", name, found.Status),
			Hint:    "Try again once it is active.",
			Exists:  true,
		}
	}
	port, err := target.ParsePort(cmp.Or(endpoint.Port(), "443"))
	return Cluster{Host: endpoint.Hostname(), Port: port, CA: ca}, err
}
