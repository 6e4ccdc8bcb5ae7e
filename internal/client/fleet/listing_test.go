package fleet

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const longID = "i-0123456789abcdef0"

func instance(id, name, region, profile string) Instance {
	made := Instance{Profile: profile}
	made.ID, made.Name, made.Region, made.AccountName = id, name, region, profile
	return made
}

func place(profile, region string) target.Place {
	return target.Place{Scope: target.Scope{Profile: profile, Region: region}}
}

func TestANodeGetsTheAccountOfTheInstancesBesideIt(t *testing.T) {
	targets := []target.Target{{ID: "mi-0123456789abcdef0"}, {Facts: target.Facts{Account: "123456789012"}}}
	if shareAccount(targets); targets[0].Account != "123456789012" {
		t.Errorf("the node's account is %q", targets[0].Account)
	}
}

func TestMergeKeepsTheFirstCompleteCopyOfEachMachine(t *testing.T) {
	partial := instance(longID, "", "us-east-1", "partial")
	partial.PartialListing = true
	merged := merge(nil, []Listing{
		{Instances: []Instance{partial, instance("i-0000000f", "", "us-east-1", "east")}, Failures: []Failure{{}}},
		{Instances: []Instance{instance(longID, "", "us-east-1", "first")}},
		{Instances: []Instance{instance(longID, "", "us-east-1", "second")}},
		{Instances: []Instance{instance("i-0000000f", "", "eu-west-1", "west")}},
	})
	var profiles []string
	for _, kept := range merged.Instances {
		profiles = append(profiles, kept.Profile)
	}
	if !slices.Equal(profiles, []string{"first", "east", "west"}) || len(merged.Failures) != 1 {
		t.Errorf("got %q and %v", profiles, merged.Failures)
	}
}

func TestFailuresWithOneCauseAreReportedTogether(t *testing.T) {
	var stderr strings.Builder
	refused := errors.New("refused")
	east, west := place("data", "us-east-1"), place("data", "eu-west-1")
	listing := Listing{
		Places:   []target.Place{east, west},
		Failures: []Failure{{Place: east, Err: refused}, {Place: west, Err: refused}},
	}
	err := listing.Report(&cli.Env{Out: report.Output{Stderr: &stderr}})
	if !errors.Is(err, report.ErrReported) || !listing.Failed() || strings.Count(stderr.String(), "refused") != 1 ||
		!strings.Contains(stderr.String(), "(regions us-east-1,eu-west-1, profile data)") {
		t.Errorf("got %v and %q", err, stderr.String())
	}
	if listing.Failures[1].Partial = true; listing.Failed() {
		t.Error("a partial listing counts as a failed one")
	}
}

func TestADefaultProfileWithNoCredentialsFailsOnlyAlone(t *testing.T) {
	absent := Failure{Place: place("default", "us-east-1"), Err: awsconfig.ErrNoCredentials}
	listing := Listing{Places: []target.Place{absent.Place}, Failures: []Failure{absent}}
	if got := withoutAbsentDefault(listing); !got.Failed() {
		t.Errorf("alone, got %+v", got)
	}
	listing.Places = append(listing.Places, place("prod", "us-east-1"))
	if got := withoutAbsentDefault(listing); len(got.Failures) > 0 || len(got.Places) != 1 {
		t.Errorf("beside another, got %+v", got)
	}
}

func TestAFilterMatchesNamesTagsIDsAndAddresses(t *testing.T) {
	machine := func(name, address string, tags map[string]string) target.Target {
		return target.Target{ID: longID, Name: name, Facts: target.Facts{PrivateIP: address, Tags: tags}}
	}
	front := map[string]string{"Role": "front"}
	fleet := []target.Target{
		machine("Web-1", "10.0.0.1", front), machine("web-2", "10.0.0.10", front), machine("db", "10.9.0.1", nil),
	}
	for text, want := range map[string]string{
		"WEB": "Web-1 web-2", "front": "Web-1 web-2", "fron": "", "10.0.0.1": "Web-1", "10.9.": "db",
		"i-0123": "Web-1 web-2 db", "abc": "", "10": "",
	} {
		var got []string
		for _, candidate := range fleet {
			if resembles(candidate, text) {
				got = append(got, candidate.Name)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s matches %q, want %q", text, got, want)
		}
	}
}
