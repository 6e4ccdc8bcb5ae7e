package resolve

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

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
	client, err := clientFor(ctx, s.Configs, query.Scope)
	if err != nil {
		return nil, err
	}
	tasks, err := name.tasks(ctx, client)
	if name.runtime != "" && isDenied(err) {
		// Session Manager takes this form as it stands.
		id := target.ContainerID{Cluster: name.cluster, Task: name.owner, Runtime: name.runtime}
		return []target.Target{{Kind: target.Container, ID: id.String(), Scope: query.Scope, LookedUp: true, Facts: target.Facts{}}}, nil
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
		id := target.ContainerID{Cluster: name.cluster, Task: taskID(task), Runtime: container.RuntimeID}
		facts := target.Facts{State: "running", Agent: "online", Platform: platformOf(task), Region: client.Config.Region}
		found = append(found, target.Target{
			Kind: target.Container, ID: id.String(), Name: container.Name, Scope: query.Scope, LookedUp: true, Facts: facts,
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
func (n containerName) tasks(ctx context.Context, client awsapi.Client) ([]awsapi.Task, error) {
	ids := []string{n.owner}
	if !target.IsTaskID(n.owner) {
		var err error
		ids, err = client.ListTasks(ctx, n.cluster, n.owner)
		if err != nil {
			return nil, n.explain(err)
		}
	}
	tasks, err := client.DescribeTasks(ctx, n.cluster, ids)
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
	slices.SortFunc(tasks, func(a, b awsapi.Task) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.ARN, b.ARN))
	})
	return tasks, nil
}

const running = "RUNNING"

// rank puts first the task that comes nearest to being reachable, whose obstacle tells the most.
func rank(task awsapi.Task) int {
	switch {
	case task.LastStatus != running:
		return 2
	case !task.ExecEnabled:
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
func (n containerName) reachableIn(task awsapi.Task) (awsapi.Container, error) {
	if task.LastStatus != running {
		return awsapi.Container{}, &MissingError{
			Problem: fmt.Sprintf("the task %s is %s, not running", taskID(task), task.LastStatus),
			Hint:    "Try again once a task is running; the service's events say what holds it up.",
			Exists:  true,
		}
	}
	if !task.ExecEnabled {
		return awsapi.Container{}, &MissingError{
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

func (n containerName) chooseIn(task awsapi.Task) (awsapi.Container, error) {
	candidates := slices.DeleteFunc(slices.Clone(task.Containers), func(c awsapi.Container) bool { return !n.mayMean(c) })
	if len(candidates) == 1 {
		return candidates[0], nil
	}
	if i := slices.IndexFunc(candidates, func(c awsapi.Container) bool { return c.Name == n.owner }); i >= 0 {
		return candidates[i], nil
	}
	var names []string
	for _, container := range task.Containers {
		names = append(names, container.Name)
	}
	slices.Sort(names)
	fix := fmt.Sprintf("Write ecs:%s/%s/CONTAINER, with one of: %s.", n.cluster, n.owner, strings.Join(names, ", "))
	if len(candidates) > 1 {
		problem := fmt.Sprintf("the task %s has %d containers", taskID(task), len(names))
		return awsapi.Container{}, &hint.Error{Problem: problem, Hint: fix}
	}
	problem := fmt.Sprintf("the task %s has no container %q", taskID(task), cmp.Or(n.container, n.runtime))
	return awsapi.Container{}, &MissingError{Problem: problem, Hint: fix, Exists: true}
}

// mayMean passes over the sidecars that AWS adds, unless one is named. A stopped container stays a
// candidate, so that its sidecar is never reached in its place.
func (n containerName) mayMean(container awsapi.Container) bool {
	switch {
	case n.container != "":
		return container.Name == n.container
	case n.runtime != "":
		return container.RuntimeID == n.runtime
	}
	return !strings.HasPrefix(container.Name, "ecs-service-connect-") &&
		!strings.HasPrefix(container.Name, "aws-guardduty-agent-")
}

func checkAgent(task awsapi.Task, container awsapi.Container) error {
	where := fmt.Sprintf("the container %q of the task %s", container.Name, taskID(task))
	if container.LastStatus != running || container.RuntimeID == "" {
		return &MissingError{
			Problem: fmt.Sprintf("%s has not started or has stopped (%s)", where, container.LastStatus),
			Hint:    "Try again once it runs, or name another container.",
			Exists:  true,
		}
	}
	for _, agent := range container.ManagedAgents {
		if agent.Name != "ExecuteCommandAgent" || agent.LastStatus == running {
			continue
		}
		problem := fmt.Sprintf("the ECS Exec agent in %s is %s", where, agent.LastStatus)
		if agent.Reason != "" {
			problem += " (" + agent.Reason + ")"
		}
		return &MissingError{
			Problem: problem,
			Hint:    "It starts soon after the container, and needs a writable root file system. Otherwise replace the task.",
			Exists:  true,
		}
	}
	return nil
}

func taskID(task awsapi.Task) string { return path.Base(task.ARN) }

// platformOf knows of Windows only on Fargate, since ECS names no platform elsewhere.
func platformOf(task awsapi.Task) string {
	if strings.HasPrefix(strings.ToLower(task.PlatformFamily), "windows") {
		return "windows"
	}
	return "linux"
}
