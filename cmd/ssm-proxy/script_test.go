package main

import (
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/script"
)

func TestScripts(t *testing.T) {
	staging := sandbox.FleetAccounts[1].ID
	script.Run(t, "ssm-proxy", map[string]sandbox.Options{
		"default": {Instances: []sandbox.InstanceSpec{{ID: script.Instance}}},
		"tls":     {TLS: true, Instances: []sandbox.InstanceSpec{{ID: script.Instance}}},
		"mixed": {PageSize: 2, Instances: []sandbox.InstanceSpec{
			{Name: "web", ID: script.Instance, PrivateIP: "10.0.0.1"},
			{Name: "db\x1b[2J", State: sandbox.Stopped},
			{Name: "win", Platform: sandbox.Windows, Disconnected: true},
			{Name: "rack-7", ID: "mi-0123456789abcdef0"},
			{Name: "gone", State: sandbox.Terminated},
		}},
		"company": {Instances: []sandbox.InstanceSpec{
			{ID: "i-0aaaaaaaaaaaaaaa1", Name: "bastion"},
			{ID: "i-0aaaaaaaaaaaaaaa2", Name: "bastion", Account: staging},
			{ID: "i-0aaaaaaaaaaaaaaa3", Name: "reports", Account: staging, Region: "eu-west-1"},
		}},
		"owned": {Instances: []sandbox.InstanceSpec{
			{ID: script.Instance, State: sandbox.Stopped, Tags: map[string]string{
				"Owner": "ann@example.com", "ssm-proxy:user": "ann",
			}},
		}},
	})
}
