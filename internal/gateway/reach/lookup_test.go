package reach

import (
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

func TestAShortIDInTwoRegionsLeadsToTheRunningOne(t *testing.T) {
	in := func(region, state string) Match {
		found := target.ByID("i-01234567", target.Scope{Region: region})
		found.State = state
		return Match{Instance: policy.Target{Target: found}}
	}
	matches := []Match{in("eu-west-1", "stopped"), in("us-east-1", "running")}
	chosen, err := Lookup{}.choose(t.Context(), matches, nil, false)
	if err != nil || len(chosen) != 1 || chosen[0].Instance.Scope.Region != "us-east-1" {
		t.Errorf("got %+v, %v", chosen, err)
	}
}
