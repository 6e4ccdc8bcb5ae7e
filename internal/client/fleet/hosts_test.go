package fleet

import (
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
)

func TestEachEntryHasANameOfItsOwn(t *testing.T) {
	const region = "us-east-1"
	partial, oddProfile := instance("i-7", "api", region, "dev"), instance("i-8", "db", region, "My Prod")
	partial.PartialListing, oddProfile.Account = true, "123456789012"
	text, err := Hosts([]Instance{
		instance("i-1", "Web", region, "prod"),
		instance("i-2", "web", region, "prod"),
		instance("i-3", "web", "eu-west-1", "prod"),
		instance("i-4", "", region, "prod"),
		instance("i-5", "i-1", region, "prod"),
		instance("i-6", "all", region, ""),
		partial,
		oddProfile,
	}, nil, openssh.Installation{OS: "linux", Major: 9}, "/bin/ssm-proxy")
	var got []string
	for line := range strings.SplitSeq(text, "\n") {
		if alias, found := strings.CutPrefix(line, "Host "); found {
			got = append(got, strings.TrimSuffix(alias, openssh.EntryEnding))
		}
	}
	want := []string{
		"web.i-1.us-east-1.prod", "web.i-2.us-east-1.prod", "web.eu-west-1.prod", "unnamed.i-4.us-east-1.prod",
		"_i-1.i-5.us-east-1.prod", "all.us-east-1.aws", "api.i-7.us-east-1.dev", "db.us-east-1.123456789012", "*",
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}
