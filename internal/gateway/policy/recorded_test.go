package policy

import (
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

func TestARecordingHoldsThroughAnyRoleOfItsAccount(t *testing.T) {
	const role = "arn:aws:iam::444455556666:role/"
	seen := Target{Target: target.Target{ID: "i-1", Scope: target.Scope{Region: "eu-west-1", Role: role + "tunnels"}}}
	for _, c := range []struct {
		place Scope
		own   string
		near  bool
	}{
		{Scope{Region: "eu-west-1", Role: role + "logins"}, "111122223333", true},
		{Scope{Region: "us-east-1", Role: role + "logins"}, "111122223333", false},
		{Scope{Region: "eu-west-1"}, "444455556666", true},
		{Scope{Region: "eu-west-1"}, "111122223333", false},
		{Scope{}, "", true},
	} {
		rules := Rules{{Places: []Scope{c.place}, Targets: Targets{IDs: []string{"i-1"}}}}
		if near := len(rules.Near(seen, c.own)) > 0; near != c.near {
			t.Errorf("%+v: got %t", c, near)
		}
	}
}
