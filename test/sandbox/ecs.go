package sandbox

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

// maxECSPage is the most tasks that a call lists or describes.
const maxECSPage = 100

// ecsSession is sessionOutput as ECS spells it.
type ecsSession struct {
	SessionID  string `json:"sessionId"`
	StreamURL  string `json:"streamUrl"`
	TokenValue string `json:"tokenValue"`
}

func (s *Sandbox) executeCommand(r *request) action {
	var in struct {
		Cluster, Task, Container, Command string
		Interactive                       bool
	}
	r.decode(&in)
	r.call.Target, r.call.Script = in.Task, in.Command
	return func() (reply, *apiError) {
		tasks, failure := s.clusterTasks(r, in.Cluster)
		if failure != nil {
			return nil, failure
		}
		task, found := findTask(tasks, in.Task)
		if !found {
			return nil, badRequest("InvalidParameterException", "The referenced task was not found.")
		}
		name := cmp.Or(in.Container, task.Containers[0].Name)
		switch {
		case in.Container == "" && len(task.Containers) > 1:
			return nil, badRequest("InvalidParameterException",
				"For tasks containing multiple containers, you must specify a container name.")
		case !slices.ContainsFunc(task.Containers, func(c Container) bool { return c.Name == name }):
			return nil, badRequest("InvalidParameterException", "The container does not exist in the task.")
		case !in.Interactive:
			return nil, badRequest("InvalidParameterException", "Interactive is the only mode supported currently.")
		case !task.serves(task.TargetOf(name)):
			return nil, badRequest("InvalidParameterException", "The execute command failed because execute command "+
				"was not enabled when the task was run or the execute command agent isn't running.")
		case !task.instance.Connected():
			return nil, badRequest("TargetNotConnectedException",
				"The execute command failed due to an internal error. Try again later.")
		}
		spec := task.instance.terminalSession(channel.InteractiveCommands, splitWords(in.Command)...)
		spec.ID = "ecs-execute-command-" + strings.ToLower(rand.Text())
		spec.Target = task.TargetOf(name)
		return struct {
			ClusterARN    string     `json:"clusterArn"`
			TaskARN       string     `json:"taskArn"`
			ContainerName string     `json:"containerName"`
			Interactive   bool       `json:"interactive"`
			Session       ecsSession `json:"session"`
		}{task.clusterARN(), task.taskARN(), name, true, ecsSession(s.open(r, task.instance, spec))}, nil
	}
}

func (s *Sandbox) listTasks(r *request) action {
	var in struct{ Cluster, ServiceName, NextToken string }
	r.decode(&in)
	r.call.Target, r.call.PageToken = in.Cluster+"/"+in.ServiceName, in.NextToken
	return func() (reply, *apiError) {
		tasks, failure := s.clusterTasks(r, in.Cluster)
		if failure != nil {
			return nil, failure
		}
		tasks = slices.DeleteFunc(tasks, func(t Task) bool { return in.ServiceName != "" && t.Service != in.ServiceName })
		if len(tasks) == 0 {
			return nil, badRequest("ServiceNotFoundException", "Service not found.")
		}
		tasks = slices.DeleteFunc(tasks, func(t Task) bool { return t.Status == "STOPPED" })
		tasks, next, ok := page(tasks, r.pageToken(), min(maxECSPage, cmp.Or(s.opts.PageSize, maxECSPage)))
		if !ok {
			return nil, badRequest("InvalidParameterException", "Invalid nextToken.")
		}
		arns := []string{}
		for _, task := range tasks {
			arns = append(arns, task.taskARN())
		}
		return struct {
			ARNs      []string `json:"taskArns"`
			NextToken string   `json:"nextToken,omitempty"`
		}{arns, next}, nil
	}
}

type ecsAgent struct {
	Name       string `json:"name"`
	LastStatus string `json:"lastStatus"`
	Reason     string `json:"reason,omitempty"`
}

type ecsContainer struct {
	Name       string     `json:"name"`
	RuntimeID  string     `json:"runtimeId,omitempty"`
	LastStatus string     `json:"lastStatus"`
	Agents     []ecsAgent `json:"managedAgents,omitempty"`
}

type ecsTask struct {
	ClusterARN  string         `json:"clusterArn"`
	TaskARN     string         `json:"taskArn"`
	LastStatus  string         `json:"lastStatus"`
	ExecEnabled bool           `json:"enableExecuteCommand"`
	Containers  []ecsContainer `json:"containers"`
}

func (t Task) describe() ecsTask {
	out := ecsTask{ClusterARN: t.clusterARN(), TaskARN: t.taskARN(), LastStatus: t.Status, ExecEnabled: !t.ExecDisabled}
	for _, c := range t.Containers {
		container := ecsContainer{Name: c.Name, LastStatus: c.Status}
		if c.Status != "PENDING" {
			container.RuntimeID = t.runtimeID(c.Name)
		}
		if !t.ExecDisabled {
			container.Agents = []ecsAgent{{"ExecuteCommandAgent", c.AgentStatus, c.AgentReason}}
		}
		out.Containers = append(out.Containers, container)
	}
	return out
}

type ecsFailure struct {
	ARN    string `json:"arn"`
	Reason string `json:"reason"`
}

func (s *Sandbox) describeTasks(r *request) action {
	var in struct {
		Cluster string
		Tasks   []string
	}
	r.decode(&in)
	r.call.Target = strings.Join(in.Tasks, ",")
	return func() (reply, *apiError) {
		if len(in.Tasks) == 0 || len(in.Tasks) > maxECSPage {
			return nil, badRequest("InvalidParameterException", "Tasks must have from 1 to %d items.", maxECSPage)
		}
		known, failure := s.clusterTasks(r, in.Cluster)
		if failure != nil {
			return nil, failure
		}
		tasks := []ecsTask{}
		failures := []ecsFailure{}
		for _, id := range in.Tasks {
			if task, found := findTask(known, id); found {
				tasks = append(tasks, task.describe())
			} else {
				failures = append(failures, ecsFailure{id, "MISSING"})
			}
		}
		return struct {
			Tasks    []ecsTask    `json:"tasks"`
			Failures []ecsFailure `json:"failures"`
		}{tasks, failures}, nil
	}
}
