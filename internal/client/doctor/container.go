package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/smithy-go"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/client/shell"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// containerChecks take the place of a login's. A forward is tried only on request, since many
// accounts deny it on purpose.
func (d *examination) containerChecks() []check {
	last := check{name: string(Shell), run: d.checkContainerShell}
	if d.For == Forward {
		last = check{name: string(Forward), run: d.checkContainerForward}
	}
	return []check{{name: "target", run: d.checkContainer}, last}
}

func (d *examination) checkContainer(ctx context.Context) (string, error) {
	d.query.WithContainers = true
	var err error
	d.instance, err = d.env.Resolve(ctx, d.query)
	if err != nil {
		return "", d.env.FailedOn("cannot find it", d.query, err)
	}
	if d.instance.Name == "" {
		return "", skipped("ecs:DescribeTasks is denied, so the name is taken as it stands")
	}
	return fmt.Sprintf("%s, %q, with ECS Exec", d.instance.ID, d.instance.Name), nil
}

func (d *examination) checkContainerShell(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	err := shell.Probe(ctx, d.env, d.instance, d.shellDocument())
	call, isCall := errors.AsType[*smithy.OperationError](err)
	if isCall && call.OperationName == "TerminateSession" && awsapi.IsDenied(err) {
		// ECS starts the session under a role of its own.
		return "", warning{"a shell opens, but ssm:TerminateSession is denied on it", "Leave a container's shell with exit."}
	}
	if err != nil {
		return "", namePolicy(err, "user-containers.json allows the shell, and user-kms.json its encryption.")
	}
	return "a shell opens", nil
}

// checkContainerForward makes no connection, so any port will do.
func (d *examination) checkContainerForward(ctx context.Context) (string, error) {
	if err := d.tryForwarding(ctx, ssm.Forwarding{Port: 80}); err != nil {
		return "", namePolicy(err, "user-containers-forward.json and user-forward.json allow forwarding.")
	}
	return "may forward to its ports", nil
}
