package client

import "testing"

func TestSplitHost(t *testing.T) {
	for _, test := range []struct{ host, suffix, name, region string }{
		{"web.ssm", "", "web", ""},
		{"web.prod.ssm", "", "web.prod", ""},
		{"web.prod.ssm", "prod", "web", ""},
		{"web.eu-west-1.prod.ssm", "prod", "web", "eu-west-1"},
		{"a.b.us-gov-east-1.ssm", "", "a.b", "us-gov-east-1"},
		{"db.my-app-1.ssm", "", "db.my-app-1", ""},
		{"eu-west-1.ssm", "", "eu-west-1", ""},
		{"prod.ssm", "prod", "prod", ""},
		{"ssm", "", "ssm", ""},
		{"ip-10-0-0-1.ap-southeast-2.compute.internal.ssm", "", "ip-10-0-0-1.ap-southeast-2.compute.internal", "ap-southeast-2"},
	} {
		if name, region := splitHost(test.host, test.suffix); name != test.name || region != test.region {
			t.Errorf("%+v: got %q in %q", test, name, region)
		}
	}
}
