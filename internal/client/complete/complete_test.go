package complete

import (
	"slices"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

func TestOffers(t *testing.T) {
	running := func(id, name string) machine { return machine{ID: id, Name: name, State: "running"} }
	east := target.Scope{Profile: "staging", Region: "us-east-1"}
	west := target.Scope{Profile: "staging", Region: "eu-west-1"}
	known := map[target.Scope]listing{
		{}: {Region: "us-east-1", Machines: []machine{
			running("i-01", "one"), {ID: "i-02", Name: "one", State: "stopped"},
			running("i-03", "twin"), running("i-04", "twin"),
			running("i-05", "case"), running("i-06", "Case"),
			running("i-07", "a $(b)"), running("i-08", "10.0.0.1"), running("i-09", "Web"),
		}},
		east: {Region: east.Region, Machines: []machine{running("i-0a", "db"), running("i-0b", "both")}},
		west: {Region: west.Region, Machines: []machine{running("i-0c", "both")}},
	}
	staging := settings.Options{Profile: "staging", Suffix: "staging", Regions: []string{east.Region, west.Region}}
	offers := func(typed string, several bool) (texts []string) {
		r := request{typed: typed, several: several, suffixes: map[string]bool{"staging": true}}
		for _, offer := range r.offers([]account{{request: r}, {r, staging, ".staging.ssm"}}, known) {
			texts = append(texts, offer.Text+" ("+offer.Description+")")
		}
		return texts
	}
	for _, test := range []struct {
		typed   string
		several bool
		want    []string
	}{
		{typed: "o", want: []string{"one (i-01 running)"}},
		{typed: "w", want: []string{"Web (i-09 running)"}},
		{typed: "t"},
		{typed: "t", several: true, want: []string{"twin (2 instances)"}},
		{typed: "c", several: true},
		{typed: "a"},
		{typed: "1"},
		{typed: "d", want: []string{"db.staging.ssm (i-0a running)"}},
		{typed: "b", want: []string{
			"both.eu-west-1.staging.ssm (i-0c running)", "both.us-east-1.staging.ssm (i-0b running)",
		}},
		{typed: "i-0c", want: []string{"i-0c.eu-west-1.staging.ssm (both running)"}},
	} {
		if got := offers(test.typed, test.several); !slices.Equal(got, test.want) {
			t.Errorf("%q: got %q, want %q", test.typed, got, test.want)
		}
	}

	delete(known, west)
	if got := offers("d", false); got != nil {
		t.Errorf("offered %q before every region had answered", got)
	}
}

func TestIsRemotePath(t *testing.T) {
	for operand, want := range map[string]bool{
		"web:": true, "me@web:/a": true, `C:\a`: false, "./a:b": false, "a": false,
	} {
		if IsRemotePath(operand) != want {
			t.Errorf("%s: want %v", operand, want)
		}
	}
}
