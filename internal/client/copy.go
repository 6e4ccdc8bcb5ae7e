package client

import (
	"context"
	"fmt"
	"net"
	"os"

	"golang.org/x/term"

	"github.com/ssm-proxy/ssm-proxy/internal/sshclient"
	"github.com/ssm-proxy/ssm-proxy/internal/transfer"
	"github.com/ssm-proxy/ssm-proxy/proxy"
)

// Copy copies files. It reports each failure but the last, which it returns.
func (c *Client) Copy(ctx context.Context, request transfer.Request, port int) error {
	remote, err := ParseDestination(request.Remote)
	if err != nil {
		return err
	}
	if remote.User == "" {
		return &proxy.Error{Problem: fmt.Sprintf("%q names no user", request.Remote), Hint: "Write USER@TARGET:PATH, such as ec2-user@web-01:/tmp."}
	}
	action := "copy from " + request.Remote
	if request.Upload {
		action = "copy to " + request.Remote
	}
	instance, err := c.Resolve(ctx, remote.Target)
	if err != nil {
		return c.Failed(action, err)
	}
	logins, err := c.Logins(instance, remote.User, port)
	if err != nil {
		return err
	}
	dial := func(ctx context.Context) (net.Conn, error) { return c.Dial(ctx, instance.ID, port) }
	if c.Options.Start || c.Options.Wait > 0 {
		// A key can be pushed only once the instance is up.
		conn, err := dial(ctx)
		if err != nil {
			return c.Failed(action, err)
		}
		sshclient.Drop(conn)
	}

	job := transfer.Copy{
		Request: request, Connector: transfer.Connector{Dial: dial, LogIn: logins.Connect},
		InstanceID: instance.ID, State: c.State, Logger: c.Logger,
	}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		job.Terminal = os.Stderr
	}
	errs := job.Run(ctx)
	if len(errs) == 0 {
		return nil
	}
	for _, err := range errs[:len(errs)-1] {
		tell(c.State, proxy.Explain(err).Problem)
	}
	return c.Failed(action, errs[len(errs)-1])
}
