package awsapi

import (
	"context"
	"fmt"
	"slices"
)

// maxTasksDescribed is the most that DescribeTasks takes.
const maxTasksDescribed = 100

// A Task is a group of containers that ECS runs together.
type Task struct {
	ARN            string `json:"taskArn"`
	LastStatus     string
	PlatformFamily string
	ExecEnabled    bool `json:"enableExecuteCommand"`
	Containers     []Container
}

// A Container is part of a Task. It has no RuntimeID until it has started.
type Container struct {
	Name          string
	RuntimeID     string
	LastStatus    string
	ManagedAgents []ManagedAgent
}

// A ManagedAgent is a program that ECS adds to a Container.
type ManagedAgent struct {
	Name       string
	LastStatus string
	Reason     string
}

// ListTasks returns the ARNs of a service's tasks that are meant to be running.
func (c Client) ListTasks(ctx context.Context, cluster, service string) ([]string, error) {
	input := struct {
		Cluster   string `json:"cluster"`
		Service   string `json:"serviceName"`
		NextToken string `json:"nextToken,omitempty"`
	}{Cluster: cluster, Service: service}
	var arns []string
	for seen := (Tokens{}); ; {
		var page struct {
			TaskARNs  []string
			NextToken string
		}
		if err := c.callJSON(ctx, ecs, "ListTasks", input, &page); err != nil {
			return nil, err
		}
		arns = append(arns, page.TaskARNs...)
		if page.NextToken == "" {
			return arns, nil
		}
		if err := seen.Add(page.NextToken); err != nil {
			return nil, err
		}
		input.NextToken = page.NextToken
	}
}

// DescribeTasks takes ids or ARNs, and leaves out the tasks that ECS does not know.
func (c Client) DescribeTasks(ctx context.Context, cluster string, ids []string) ([]Task, error) {
	var tasks []Task
	for batch := range slices.Chunk(ids, maxTasksDescribed) {
		input := struct {
			Cluster string   `json:"cluster"`
			Tasks   []string `json:"tasks"`
		}{cluster, batch}
		var output struct {
			Tasks    []Task
			Failures []struct{ ARN, Reason string }
		}
		if err := c.callJSON(ctx, ecs, "DescribeTasks", input, &output); err != nil {
			return nil, err
		}
		for _, failure := range output.Failures {
			if failure.Reason != "MISSING" {
				return nil, fmt.Errorf("ECS cannot describe the task %s: %s", failure.ARN, failure.Reason)
			}
		}
		tasks = append(tasks, output.Tasks...)
	}
	return tasks, nil
}

// A Command is something to run in a container, on a terminal.
type Command struct {
	Cluster   string `json:"cluster"`
	Task      string `json:"task"`
	Container string `json:"container,omitempty"` // may be empty if the task has only one
	// Line is split into words by the agent, with no shell.
	Line string `json:"command"`
}

// A Session is one of Session Manager's, which ECS has started.
type Session struct {
	SessionID  string
	StreamURL  string
	TokenValue string
}

// ExecuteCommand starts a session. The command runs once a client has joined it.
func (c Client) ExecuteCommand(ctx context.Context, command Command) (Session, error) {
	input := struct {
		Command
		Interactive bool `json:"interactive"`
	}{command, true}
	var output struct{ Session Session }
	err := c.callJSON(ctx, ecs, "ExecuteCommand", input, &output)
	return output.Session, err
}
