package client

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/term"

	"github.com/ssm-proxy/ssm-proxy/internal/fleet"
	"github.com/ssm-proxy/ssm-proxy/internal/terminal"
	"github.com/ssm-proxy/ssm-proxy/proxy"
)

// List returns the region's instances. A list with parts missing comes with a warning.
func (c *Client) List(ctx context.Context) ([]proxy.Instance, error) {
	var instances []proxy.Instance
	err := c.LoadAWS(ctx)
	if err == nil {
		instances, err = proxy.Directory{Config: c.AWS}.List(ctx)
	}
	if err != nil && len(instances) > 0 {
		if !c.unattended.Load() {
			c.Warn("the list is incomplete", err)
		}
		return instances, nil
	}
	return instances, c.Failed("cannot list instances", err)
}

// Pick has the user choose an instance on the terminal, and returns its id.
func (c *Client) Pick(ctx context.Context) (string, error) {
	tty, err := terminal.Open()
	if err != nil || !term.IsTerminal(int(os.Stdin.Fd())) {
		return "", &proxy.Error{Problem: "no target was given, and there is no terminal to choose one on", Hint: "Name one; `ssm-proxy list` shows them."}
	}
	defer func() { _ = tty.Close() }()
	instances, err := c.List(ctx)
	if err != nil {
		return "", err
	}
	if len(instances) == 0 {
		return "", &proxy.Error{
			Problem: fmt.Sprintf("there are no instances (region %s, profile %s)", c.Region(), c.Profile()),
			Hint:    "Check the region and the profile, as either may be wrong.",
		}
	}
	rows := fleet.Rows(instances)
	chosen, err := tty.Pick(rows[0], rows[1:])
	if errors.Is(err, terminal.ErrCancelled) {
		err = ErrReported
	}
	return instances[chosen].ID, err
}
