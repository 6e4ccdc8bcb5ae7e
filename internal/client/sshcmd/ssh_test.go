package sshcmd

import (
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

func TestOurOptionsFollowTheUsersExceptForTheHostAndKey(t *testing.T) {
	given, err := openssh.ParseCommandLine(strings.Fields("-i mine web -A ls -l"), nil)
	options := []openssh.Option{{Name: "Compression", Value: "yes"}, {Name: "IdentityFile", Value: "ours"}}
	got := strings.Join(arguments(given, "ubuntu", "web", "i-1", options), " ")
	const want = "-o HostName=i-1 -o IdentityFile=ours -i mine -l ubuntu -A -o Compression=yes -- web ls -l"
	if err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestTheHostMayBeLeftOut(t *testing.T) {
	for text, want := range map[string]target.Destination{
		"":                      {},
		"me@":                   {User: "me"},
		"Owner=ann@example.com": {Host: "Owner=ann@example.com"},
	} {
		if got, err := parseDestination(text); err != nil || got != want {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	if _, err := parseDestination("@"); err == nil {
		t.Error("@ was accepted")
	}
}

func TestConnectIsToldWhereToLook(t *testing.T) {
	options := settings.Options{Regions: []string{"us-east-1", "eu-west-1"}}
	found := func(id, region string) target.Target {
		scope := target.Scope{Profile: "work"}
		return target.Target{ID: id, LookedUp: true, Scope: scope, Facts: target.Facts{Region: region}}
	}
	for want, candidates := range map[string][]target.Target{
		"--profile=work --region=eu-west-1 --else=i-2.us-east-1": {found("i-1", "eu-west-1"), found("i-2", "us-east-1")},
		"--regions=us-east-1,eu-west-1":                          {{ID: "i-1", Scope: target.Scope{Region: "us-east-1"}}},
	} {
		if got := strings.Join(placeFlags(options, candidates), " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTheProxyCommandInheritsOnlyTheGivenSettings(t *testing.T) {
	t.Setenv("SSM_PROXY_PROFILE", "other")
	t.Setenv("SSM_PROXY_STATE_DIR", "kept")
	got := environmentWith(settings.Flags{"reason": "why"})
	if slices.Contains(got, "SSM_PROXY_PROFILE=other") || !slices.Contains(got, "SSM_PROXY_STATE_DIR=kept") ||
		!slices.Contains(got, "SSM_PROXY_REASON=why") {
		t.Error("the wrong variables are passed on")
	}
}
