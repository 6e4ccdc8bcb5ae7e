package target

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	const inSydney = "ip-10-0-0-1.ap-southeast-2.compute.internal"
	for _, test := range []struct{ host, suffix, name, region, literals string }{
		{"web.ssm", "", "web", "", ""},
		{"web.prod.ssm", "", "web.prod", "", ""},
		{"web.prod.ssm", "prod", "web", "", "web.prod"},
		{"web.eu-west-1.prod.ssm", "prod", "web", "eu-west-1", "web.eu-west-1.prod web.eu-west-1"},
		{"a.b.us-gov-east-1.ssm", "", "a.b", "us-gov-east-1", "a.b.us-gov-east-1"},
		{"i-01234567.eu-west-1.prod.ssm", "prod", "i-01234567", "eu-west-1", ""},
		{"db.my-app-1.ssm", "", "db.my-app-1", "", ""},
		{"eu-west-1.ssm", "", "eu-west-1", "", ""},
		{"prod.ssm", "prod", "prod", "", ""},
		{"ssm", "", "ssm", "", ""},
		{"dot..ssm", "", "dot.", "", ""},
		{inSydney + ".ssm", "", inSydney, "ap-southeast-2", ""},
	} {
		got := ParseHost(test.host, test.suffix)
		if got.Name != test.name || got.Region != test.region || strings.Join(got.Literals, " ") != test.literals {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

func TestAnAtSignInATagsValueIsPartOfTheTarget(t *testing.T) {
	for text, want := range map[string]Destination{
		"Owner=ann@example.com":      {"", "Owner=ann@example.com"},
		"root@Owner=ann@example.com": {"root", "Owner=ann@example.com"},
		"ann@example.com@web":        {"ann@example.com", "web"},
	} {
		if got, err := ParseDestination(text); got != want || err != nil {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("u@web.eu-west-1.prod.ssm", "prod")
	f.Add("a@b@i-0123456789abcdef0", "")
	f.Fuzz(func(t *testing.T, text, suffix string) {
		destination, err := ParseDestination(text)
		if err != nil {
			return
		}
		if joined := strings.TrimPrefix(destination.User+"@"+destination.Host, "@"); joined != strings.TrimPrefix(text, "@") {
			t.Fatalf("%q was split into %+v", text, destination)
		}
		query := ParseHost(destination.Host, suffix)
		if query.Name == "" || !strings.HasPrefix(destination.Host, query.Name) {
			t.Fatalf("%q has the name %q", destination.Host, query.Name)
		}
		if region := query.Region; region != "" && !IsRegion(region) {
			t.Fatalf("%q has the region %q", destination.Host, region)
		}
	})
}
