package resolve

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	ecstypes "github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Containers is the Source of ecs:CLUSTER/SERVICE[/CONTAINER], ecs:CLUSTER/TASK[/CONTAINER] and
// ecs:CLUSTER_TASK_RUNTIME. It gives one container of each task that can be reached.
type Containers struct {
	Configs awsapi.Source
}

// Matches explains why a task cannot be reached only if none can.
func (s Containers) Matches(ctx context.Context, query target.Query) ([]target.Target, error) {
	if !query.WithContainers {
		return nil, &hint.Error{
			Problem: "a container has no sshd to log in to",
			Hint:    "Use `ssm-proxy shell` or `ssm-proxy forward`, which take ecs: targets.",
		}
	}
	name, err := parseContainerName(query.Name)
	if err != nil {
		return nil, err
	}
	config, err := configIn(ctx, s.Configs, query.Scope)
	if err != nil {
		return nil, err
	}
	tasks, err := name.tasks(ctx, ecs.NewFromConfig(config))
	if name.runtime != "" && awsapi.IsDenied(err) {
		// Session Manager takes this form as it stands.
		id := target.ContainerID{Cluster: name.cluster, Task: name.owner, Runtime: name.runtime}
		return []target.Target{{Kind: target.Container, ID: id.String(), Scope: query.Scope, LookedUp: true}}, nil
	}
	if err != nil {
		return nil, err
	}

	var found []target.Target
	var obstacle error
	for _, task := range tasks {
		container, err := name.reachableIn(task)
		if err != nil {
			obstacle = cmp.Or(obstacle, err)
			continue
		}
		id := target.ContainerID{Cluster: name.cluster, Task: taskID(task), Runtime: aws.ToString(container.RuntimeId)}
		facts := target.Facts{State: "running", Agent: "online", Platform: platformOf(task), Region: config.Region}
		found = append(found, target.Target{
			Kind: target.Container, ID: id.String(), Name: aws.ToString(container.Name), Scope: query.Scope,
			LookedUp: true, Facts: facts,
		})
	}
	if len(found) == 0 {
		return nil, obstacle
	}
	return found, nil
}

// A containerName is what an ecs: name says. It has at most one of container and runtime.
type containerName struct {
	cluster   string
	owner     string // a service, or a task's id
	container string
	runtime   string
}

const maxECSNameLength = 255

func parseContainerName(text string) (containerName, error) {
	rest := text[len(target.ContainerPrefix):]
	if id, ok := target.ParseContainerID(target.ContainerPrefix + rest); ok {
		return containerName{cluster: id.Cluster, owner: id.Task, runtime: id.Runtime}, nil
	}
	parts := strings.Split(rest, "/")
	malformed := func(part string) bool { return part == "" || len(part) > maxECSNameLength || !isECSName(part) }
	if len(parts) < 2 || len(parts) > 3 || slices.ContainsFunc(parts, malformed) {
		return containerName{}, &hint.Error{
			Problem: fmt.Sprintf("%q does not name a container", text),
			Hint:    "Write ecs:CLUSTER/SERVICE[/CONTAINER], ecs:CLUSTER/TASK[/CONTAINER] or ecs:CLUSTER_TASK_RUNTIME.",
		}
	}
	name := containerName{cluster: parts[0], owner: parts[1]}
	if len(parts) == 3 {
		name.container = parts[2]
	}
	return name, nil
}

func isECSName(text string) bool {
	return strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789_-") == ""
}

// tasks returns at least one task, and those that run before the rest.
func (n containerName) tasks(ctx context.Context, client *ecs.Client) ([]ecstypes.Task, error) {
	ids := []string{n.owner}
	if !target.IsTaskID(n.owner) {
		var err error
		ids, err = n.listTasks(ctx, client)
		if err != nil {
			return nil, n.explain(err)
		}
	}
	tasks, err := n.describeTasks(ctx, client, ids)
	switch {
	case err != nil:
		return nil, n.explain(err)
	case len(tasks) == 0 && target.IsTaskID(n.owner):
		return nil, &MissingError{
			Problem: fmt.Sprintf("the ECS cluster %q has no task %s", n.cluster, n.owner),
			Hint:    "It may have been replaced; ecs:CLUSTER/SERVICE finds the current one.",
			Exists:  true,
		}
	case len(tasks) == 0:
		return nil, &MissingError{
			Problem: fmt.Sprintf("the ECS cluster %q runs no task for the service %q", n.cluster, n.owner),
			Hint:    "Check the service's name, its desired count and its events.",
			Exists:  true,
		}
	}
	slices.SortFunc(tasks, func(a, b ecstypes.Task) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(taskID(a), taskID(b)))
	})
	return tasks, nil
}

// listTasks returns the ARNs of the service's tasks that are meant to be running.
func (n containerName) listTasks(ctx context.Context, client *ecs.Client) (arns []string, _ error) {
	paginator := ecs.NewListTasksPaginator(client, &ecs.ListTasksInput{Cluster: &n.cluster, ServiceName: &n.owner})
	for page, err := range awsapi.Pages(ctx, paginator, func(p *ecs.ListTasksOutput) *string { return p.NextToken }) {
		if err != nil {
			return nil, err
		}
		arns = append(arns, page.TaskArns...)
	}
	return arns, nil
}

// maxTasksDescribed is the most that DescribeTasks takes.
const maxTasksDescribed = 100

// describeTasks takes ids or ARNs, and leaves out the tasks that ECS does not know.
func (n containerName) describeTasks(ctx context.Context, client *ecs.Client, ids []string) ([]ecstypes.Task, error) {
	var tasks []ecstypes.Task
	for batch := range slices.Chunk(ids, maxTasksDescribed) {
		reply, err := client.DescribeTasks(ctx, &ecs.DescribeTasksInput{Cluster: &n.cluster, Tasks: batch})
		if err != nil {
			return nil, err
		}
		for _, failure := range reply.Failures {
			if reason := aws.ToString(failure.Reason); reason != "MISSING" {
				return nil, fmt.Errorf("ECS cannot describe the task %s: %s", aws.ToString(failure.Arn), reason)
			}
		}
		tasks = append(tasks, reply.Tasks...)
	}
	return tasks, nil
}

const running = "RUNNING"

// rank sorts the task that is closest to reachable first, since its error is the most useful.
func rank(task ecstypes.Task) int {
	switch {
	case aws.ToString(task.LastStatus) != running:
		return 2
	case !task.EnableExecuteCommand:
		return 1
	}
	return 0
}

func (n containerName) explain(err error) error {
	switch awsapi.ErrorCode(err) {
	case "ClusterNotFoundException":
		return &MissingError{Problem: fmt.Sprintf("there is no ECS cluster %q", n.cluster), Hint: hintExactName}
	case "ServiceNotFoundException":
		return &MissingError{
			Problem: fmt.Sprintf("the ECS cluster %q has no service %q", n.cluster, n.owner),
			Hint:    hintExactName,
			Exists:  true,
		}
	}
	return err
}

// reachableIn returns the container that the name means in a task, if a session could reach it.
func (n containerName) reachableIn(task ecstypes.Task) (ecstypes.Container, error) {
	if aws.ToString(task.LastStatus) != running {
		return ecstypes.Container{}, &MissingError{
			Problem: fmt.Sprintf("the task %s is %s, not running", taskID(task), aws.ToString(task.LastStatus)),
			Hint:    "Try again once a task is running; the service's events say what holds it up.",
			Exists:  true,
		}
	}
	if !task.EnableExecuteCommand {
		return ecstypes.Container{}, &MissingError{
			Problem: fmt.Sprintf("the task %s was started without ECS Exec", taskID(task)),
			Hint: "Only new tasks can have it: " +
				"`aws ecs update-service --enable-execute-command --force-new-deployment` replaces a service's.",
			Exists: true,
		}
	}
	container, err := n.chooseIn(task)
	if err != nil {
		return container, err
	}
	return container, checkAgent(task, container)
}

func (n containerName) chooseIn(task ecstypes.Task) (ecstypes.Container, error) {
	candidates := slices.DeleteFunc(slices.Clone(task.Containers), n.excludes)
	if len(candidates) == 1 {
		return candidates[0], nil
	}
	for _, candidate := range candidates {
		if aws.ToString(candidate.Name) == n.owner {
			return candidate, nil
		}
	}
	var names []string
	for _, container := range task.Containers {
		names = append(names, aws.ToString(container.Name))
	}
	slices.Sort(names)
	fix := fmt.Sprintf("Write ecs:%s/%s/CONTAINER, with one of: %s.", n.cluster, n.owner, strings.Join(names, ", "))
	if len(candidates) > 1 {
		problem := fmt.Sprintf("the task %s has %d containers", taskID(task), len(names))
		return ecstypes.Container{}, &hint.Error{Problem: problem, Hint: fix}
	}
	problem := fmt.Sprintf("the task %s has no container %q", taskID(task), cmp.Or(n.container, n.runtime))
	return ecstypes.Container{}, &MissingError{Problem: problem, Hint: fix, Exists: true}
}

// excludes is true for the sidecars that AWS adds, unless one is named. A stopped container stays a
// candidate, so that its sidecar is never reached in its place.
func (n containerName) excludes(container ecstypes.Container) bool {
	switch {
	case n.container != "":
		return aws.ToString(container.Name) != n.container
	case n.runtime != "":
		return aws.ToString(container.RuntimeId) != n.runtime
	}
	name := aws.ToString(container.Name)
	return strings.HasPrefix(name, "ecs-service-connect-") || strings.HasPrefix(name, "aws-guardduty-agent-")
}

func checkAgent(task ecstypes.Task, container ecstypes.Container) error {
	where := fmt.Sprintf("the container %q of the task %s", aws.ToString(container.Name), taskID(task))
	if aws.ToString(container.LastStatus) != running || aws.ToString(container.RuntimeId) == "" {
		return &MissingError{
			Problem: fmt.Sprintf("%s has not started or has stopped (%s)", where, aws.ToString(container.LastStatus)),
			Hint:    "Try again once it runs, or name another container.",
			Exists:  true,
		}
	}
	for _, agent := range container.ManagedAgents {
		if agent.Name != ecstypes.ManagedAgentNameExecuteCommandAgent || aws.ToString(agent.LastStatus) == running {
			continue
		}
		problem := fmt.Sprintf("the ECS Exec agent in %s is %s", where, aws.ToString(agent.LastStatus))
		if reason := aws.ToString(agent.Reason); reason != "" {
			problem += " (" + reason + ")"
		}
		return &MissingError{
			Problem: problem,
			Hint:    "It starts soon after the container, and needs a writable root file system. Otherwise replace the task.",
			Exists:  true,
		}
	}
	return nil
}

func taskID(task ecstypes.Task) string { return path.Base(aws.ToString(task.TaskArn)) }

// platformOf knows of Windows only on Fargate, since ECS names no platform elsewhere.
func platformOf(task ecstypes.Task) string {
	if strings.HasPrefix(strings.ToLower(aws.ToString(task.PlatformFamily)), "windows") {
		return "windows"
	}
	return "linux"
}
