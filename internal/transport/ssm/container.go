package ssm

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	ecstypes "github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// promptTimeout bounds the wait for a container's shell. The agent starts a worker first, which a
// task with little CPU does slowly.
const promptTimeout = time.Minute

// CommandParameter is the parameter that replaces a container's shell.
const CommandParameter = "command"

// executeCommand starts the session through ECS Exec. StartSession would work too, but would bypass
// the cluster's logging and the policies on ecs:ExecuteCommand.
func (s *session) executeCommand(
	ctx context.Context, to target.Target, parameters map[string][]string,
) (datachannel.Ticket, error) {
	line, err := commandLine(to, parameters)
	if err != nil {
		return datachannel.Ticket{}, err
	}
	id, _ := target.ParseContainerID(to.ID)
	reply, err := ecs.NewFromConfig(s.config).ExecuteCommand(ctx, &ecs.ExecuteCommandInput{
		Cluster: &id.Cluster, Task: &id.Task, Container: awsapi.Optional(to.Name), Command: &line, Interactive: true,
	})
	if err != nil {
		return datachannel.Ticket{}, explain(to, err)
	}
	started := cmp.Or(reply.Session, &ecstypes.Session{})
	s.id = aws.ToString(started.SessionId)
	return datachannel.Ticket{URL: aws.ToString(started.StreamUrl), Token: aws.ToString(started.TokenValue)}, nil
}

func withPromptTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, promptTimeout, &hint.Error{
		Problem: fmt.Sprintf("the container's agent did not answer within %v", promptTimeout),
		Hint:    hintTaskRole,
	})
}

func commandLine(to target.Target, parameters map[string][]string) (string, error) {
	command := parameters[CommandParameter]
	switch {
	case len(parameters) == 0 && to.Platform == "windows":
		return "powershell.exe", nil
	case len(parameters) == 0:
		return "/bin/sh", nil
	case len(parameters) == 1 && len(command) == 1 && command[0] != "":
		return command[0], nil
	}
	return "", &hint.Error{
		Problem: "ECS Exec takes one command, and no other parameter",
		Hint:    "Give command=PROGRAM once, or no parameter.",
	}
}

const hintTaskRole = "Check that the task's role has deploy/iam/task.json, " +
	"and that the task can reach the ssmmessages endpoint on port 443."

// explain is [awsapi.Explain], but gives a container advice of its own.
func explain(to target.Target, err error) error {
	if to.Kind != target.Container || !awsapi.IsNotConnected(err) {
		return awsapi.Explain(err)
	}
	return &hint.Error{Problem: "the container's agent is not connected to Session Manager", Hint: hintTaskRole, Err: err}
}
