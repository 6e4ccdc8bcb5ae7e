// Package endpoint reaches instances through an EC2 Instance Connect Endpoint, which needs no agent.
package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/boot"
)

const (
	// greetingTimeout is how long a dial waits to learn whether the endpoint has reached sshd.
	greetingTimeout = 30 * time.Second
	// otherGreetingTimeout is shorter, because the server on another port may wait for its client to speak.
	otherGreetingTimeout = 3 * time.Second
)

// MaxTunnels is the most that one command opens at once. An endpoint takes 20, from all its users together.
const MaxTunnels = 16

// Transport opens a tunnel for each stream. It leads to the instance's private address, not to its loopback.
type Transport struct {
	Configs awsapi.Source
	// Wait is how long an instance may take to boot, and Start starts one that is stopped.
	Wait  time.Duration
	Start bool
	// ShowWaiting and Logger may be nil.
	ShowWaiting boot.Progress
	Logger      *zap.Logger
	// State remembers the lifetimes that policies allow.
	State statedir.Dir
}

// Dial looks the instance up each time, since an address may have passed to another machine.
func (t Transport) Dial(ctx context.Context, to target.Target, port int) (transport.Stream, error) {
	config, err := t.config(ctx, to)
	if err != nil {
		return nil, err
	}
	t.Logger = cmp.Or(t.Logger, zap.NewNop())
	d := &dial{Transport: t, config: config, client: ec2.NewFromConfig(config), id: to.ID, port: port}
	wait := boot.Wait{
		Config: config, To: to, Limit: t.Wait, MayStart: t.Start,
		Progress: t.ShowWaiting, Status: "waiting for the instance to answer",
	}
	var opened *stream
	err = wait.Retry(ctx, func() (booting bool, err error) {
		opened, err = d.attempt(ctx)
		return errors.Is(err, errMayBeBooting), err
	})
	if err != nil {
		return nil, awsapi.Explain(err)
	}
	return opened, nil
}

// Find returns the route that a dial would take.
func (t Transport) Find(ctx context.Context, to target.Target) (Route, error) {
	config, err := t.config(ctx, to)
	if err != nil {
		return Route{}, err
	}
	client := ec2.NewFromConfig(config)
	instance, err := describe(ctx, client, to.ID)
	if err != nil {
		return Route{}, err
	}
	return findRoute(ctx, client, instance)
}

func (t Transport) config(ctx context.Context, to target.Target) (aws.Config, error) {
	if to.Kind != target.Instance {
		return aws.Config{}, &hint.Error{
			Problem: to.ID + " is not an EC2 instance, so no Instance Connect Endpoint leads to it",
			Hint:    "Use the ssm transport for it.",
			Err:     transport.ErrUnreachable,
		}
	}
	config, err := t.Configs.Config(ctx, to.Scope)
	if err != nil {
		return config, err
	}
	if config.Region == "" {
		return config, target.ErrNoRegion
	}
	// This is outside any timeout, since a person may have to type a code.
	_, err = config.Credentials.Retrieve(ctx)
	return config, err
}

// A dial is what the attempts to reach one port have in common.
type dial struct {
	Transport
	config aws.Config
	client *ec2.Client
	id     string
	port   int
}

func (d *dial) attempt(ctx context.Context) (*stream, error) {
	instance, err := describe(ctx, d.client, d.id)
	if err != nil {
		return nil, err
	}
	// The route comes first, so that no instance is started in vain.
	route, err := findRoute(ctx, d.client, instance)
	if err != nil {
		return nil, err
	}
	if state := stateOf(instance); state != types.InstanceStateNameRunning {
		return nil, &hint.Error{
			Problem: fmt.Sprintf("%s is %s", d.id, state),
			Hint:    "Start it, and wait until it is running.",
			Err:     ErrNotRunning,
		}
	}
	return d.openLongest(ctx, route)
}

func (d *dial) openAndGreet(ctx context.Context, wanted tunnel) (*stream, error) {
	opened, err := open(ctx, d.config, wanted)
	if err != nil {
		return nil, err
	}

	// The endpoint may accept a tunnel before it has tried the port, and then only a first byte shows success.
	switch {
	case d.port == target.SSHPort:
		err = opened.awaitGreeting(ctx, greetingTimeout)
	case d.Wait > 0, d.Start:
		err = opened.awaitGreeting(ctx, otherGreetingTimeout)
	}
	if err != nil {
		opened.Abort()
		return nil, err
	}
	return opened, nil
}
