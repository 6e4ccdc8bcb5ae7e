package proxy

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Instance is an EC2 instance, or a node outside EC2 that Systems Manager manages. What is not known is empty.
//
//	ID, Name, PrivateIP, PrivateDNS  string
//	Account, Region, Zone            string
//	State     string             as EC2 names it, such as "running"
//	Agent     string             "online", "offline" or "unregistered", and up to 5 minutes old
//	Platform  string             "linux", "windows" or "macos"
//	System    string             such as "Ubuntu 24.04"
//	Type      string             such as "t3.micro"
//	Image     string             the AMI's id
//	Launched  time.Time
//	Tags      map[string]string  of EC2 instances only
type Instance = target.Target

// A Directory finds the instances of one account and region. It caches nothing,
// and never returns a terminated instance. Its errors are of type [*Error].
type Directory struct {
	Config aws.Config
}

func (d Directory) resolver() resolve.Resolver {
	return resolve.Resolver{Catalog: resolve.Instances{Configs: awsapi.Fixed(d.Config)}}
}

// List returns every instance and node, sorted by name. If only one of EC2 and
// Systems Manager answers, it returns what that one knows along with the error.
func (d Directory) List(ctx context.Context) ([]Instance, error) {
	return d.resolver().List(ctx, target.Scope{})
}

// Resolve finds the one instance that a name stands for. A name is an id, a Name tag, a key=value tag, several
// such tags with commas between them, a private IP address or a private DNS name. An id needs no call, and gives
// an Instance with only its ID.
//
// A name matches in any case, and one that has capitals prefers an exact match. No character is a wildcard.
// A running instance is preferred to a stopped one. Nodes outside EC2 are searched only if no instance matches.
func (d Directory) Resolve(ctx context.Context, name string) (Instance, error) {
	found, err := d.resolver().Find(ctx, target.Query{Name: name, Word: name})
	if err != nil {
		return Instance{}, Explain(err)
	}
	return found, nil
}
