package deploy

import (
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/iam"
)

func TestPoliciesForGroupsContainersAndDatabases(t *testing.T) {
	everything := iam.Resource{ARN: "*"}
	task := iam.Resource{ARN: example.arn("ecs", "task/shop/0123")}
	cluster := iam.Resource{ARN: example.arn("ecs", "cluster/shop")}
	shell := iam.Request{Action: "ecs:ExecuteCommand", Resources: []iam.Resource{cluster, task}}
	forward := example.session(task, forwardDocument)

	expect(t, policies(t, unedited, "user-fleet"), true, on("autoscaling:DescribeAutoScalingGroups", everything))
	expect(t, policies(t, unedited, "user-databases"), true,
		on("rds:DescribeDBInstances", iam.Resource{ARN: example.arn("rds", "db:orders")}),
		on("rds:DescribeDBClusters", iam.Resource{ARN: example.arn("rds", "cluster:users")}))

	shells := policies(t, unedited, "user", "user-forward", "user-containers")
	expect(t, shells, true, shell, on("ecs:ListTasks", everything), on("ecs:DescribeTasks", task))
	expect(t, shells, false, forward)
	ownSessionsOnly(t, example, policies(t, unedited, "user-containers"))

	forwards := policies(t, unedited, "user", "user-forward", "user-containers-forward")
	expect(t, forwards, true, forward, example.session(task, remoteHostDocument))
	expect(t, forwards, false, shell, example.session(task, "AWS-StartInteractiveCommand"))
}
