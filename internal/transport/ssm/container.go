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

// executeCommand opens a shell through ECS Exec. StartSession would open one too, but would pass
// by the cluster's logging and the policies on ecs:ExecuteCommand.
func executeCommand(ctx context.Context, dialer *Dialer, to target.Target, shell Shell) (*Conn, error) {
	line, err := commandLine(to, shell.Parameters)
	if err != nil {
		return nil, err
	}
	id, _ := target.ParseContainerID(to.ID)
	input := &ecs.ExecuteCommandInput{Cluster: &id.Cluster, Task: &id.Task, Command: &line, Interactive: true}
	if to.Name != "" { // A task with one container needs no name.
		input.Container = &to.Name
	}
	reply, err := ecs.NewFromConfig(dialer.Config).ExecuteCommand(ctx, input)
	if err != nil {
		return nil, awsapi.Explain(err)
	}
	// A command may rightly be silent for long, but a shell shows its prompt.
	if len(shell.Parameters) == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, promptTimeout, &hint.Error{
			Problem: fmt.Sprintf("the container's agent did not answer within %v", promptTimeout),
			Hint:    hintTaskRole,
		})
		defer cancel()
	}
	session := cmp.Or(reply.Session, &ecstypes.Session{})
	sessionID := aws.ToString(session.SessionId)
	ticket := datachannel.Ticket{URL: aws.ToString(session.StreamUrl), Token: aws.ToString(session.TokenValue)}
	return dialer.Attach(ctx, sessionID, ticket, func(config *datachannel.Config) {
		config.Shell = shell.Settings(dialer.Config, sessionID)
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

// explainForContainer replaces advice that is meant for instances.
func explainForContainer(err error) error {
	if !awsapi.IsNotConnected(err) {
		return err
	}
	return &hint.Error{Problem: "the container's agent is not connected to Session Manager", Hint: hintTaskRole, Err: err}
}
