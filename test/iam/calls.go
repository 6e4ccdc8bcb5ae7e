package iam

import (
	"cmp"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// exampleAccount is the one in deploy/iam. It stands for whichever account a call is made in.
const exampleAccount = "111122223333"

// requestOf says what IAM would be asked about a call.
func requestOf(call sandbox.Call) Request {
	named := func(service, name string) Resource {
		return Resource{ARN: "arn:aws:" + service + ":" + call.Region + ":" + exampleAccount + ":" + name}
	}
	var machines []Resource
	for id := range strings.SplitSeq(call.Target, ",") {
		switch {
		case strings.HasPrefix(id, "mi-"):
			machines = append(machines, named("ssm", "managed-instance/"+id))
		case strings.HasPrefix(id, "ecs:"):
			machines = append(machines, named("ecs", "task/"+id))
		default:
			machines = append(machines, named("ec2", "instance/"+id))
		}
	}
	document := named("ssm", "document/"+cmp.Or(call.Document, sandbox.ShellDocument))
	if strings.HasPrefix(call.Document, "AWS-") {
		document.ARN = strings.Replace(document.ARN, exampleAccount, "", 1)
	}
	// The sandbox itself refuses anyone but a session's owner.
	session := named("ssm", "session/"+call.SessionID)
	session.Keys = Keys{"ssm:resourcetag/aws:ssmmessages:session-id": call.Caller}

	resources, scoped := map[sandbox.Operation][]Resource{
		sandbox.StartSession:        {machines[0], document},
		sandbox.SendCommand:         append([]Resource{document}, machines...),
		sandbox.SendSSHPublicKey:    machines,
		sandbox.GetConsoleOutput:    machines,
		sandbox.GetConnectionStatus: machines,
		sandbox.ListTagsForResource: machines,
		sandbox.StartInstances:      machines,
		sandbox.OpenDataChannel:     {session},
		sandbox.ResumeSession:       {session},
		sandbox.TerminateSession:    {session},
		sandbox.OpenTunnel:          {named("ec2", "instance-connect-endpoint/"+call.Target)},
		sandbox.ExecuteCommand:      {named("ecs", "cluster/any"), named("ecs", "task/"+call.Target)},
		sandbox.DescribeDBInstances: {named("rds", "db:"+call.Target)},
		sandbox.DescribeDBClusters:  {named("rds", "cluster:"+call.Target)},
		sandbox.DescribeCluster:     {named("eks", "cluster/"+call.Target)},
		sandbox.GenerateDataKey:     {named("kms", "key/YOUR-SESSION-KEY-ID")},
		sandbox.AssumeRole:          {{ARN: call.Target}},
	}[call.Operation]
	if !scoped {
		resources = []Resource{{ARN: "*"}}
	}
	return Request{Action: call.Action, Resources: resources, Keys: Keys{
		"aws:userid": call.Caller, "ec2:osuser": call.OSUser, "ec2-instance-connect:remoteport": call.Port,
	}}
}
