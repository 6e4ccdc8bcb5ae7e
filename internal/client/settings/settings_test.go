package settings

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const (
	prod    = "--suffix=prod --profile=prod --regions=us-east-1,eu-west-1"
	staging = "--suffix=staging --profile=staging --region=us-east-1"
	anID    = "i-0123456789abcdef0"
)

// A laptop has the profiles prod and staging, both in us-east-1.
type laptop struct {
	use     Use
	line    string // variables, flags and then the word
	setups  []string
	ssh     *SSHHost
	bySSH   bool
	keysOut bool // It has no profile at all.
}

func (l laptop) input(t *testing.T) Input {
	in := Input{Use: l.use, FromConfig: l.bySSH, Flags: Flags{}, Environment: map[string]string{}, SSH: l.ssh}
	for word := range strings.FieldsSeq(l.line) {
		name, value, _ := strings.Cut(word, "=")
		switch {
		case strings.HasPrefix(word, "--"):
			in.Flags[name[2:]] = value
		case strings.HasPrefix(word, "AWS_"), strings.HasPrefix(word, "SSM_"):
			in.Environment[name] = value
		default:
			var err error
			if in.Destination, err = target.ParseDestination(word); err != nil {
				t.Fatal(err)
			}
		}
	}
	for n, setup := range l.setups {
		flags := ParseFlags(strings.Fields(setup))
		in.Blocks = append(in.Blocks, Block{Suffix: flags["suffix"], Flags: flags, File: fmt.Sprint("file", n)})
	}
	if !l.keysOut {
		for _, name := range []string{"prod", "staging"} {
			in.Profiles = append(in.Profiles, awsconfig.ProfileSummary{Name: name, Region: "us-east-1", HasCredentials: true})
		}
	}
	return in
}

// spell writes each reading as NAME/PROFILE/REGIONS.
func spell(readings []target.Query) string {
	var words []string
	for _, reading := range readings {
		var regions []string
		for _, scope := range reading.Scopes() {
			regions = append(regions, scope.Region)
		}
		words = append(words, reading.Name+"/"+reading.Scope.Profile+"/"+strings.Join(regions, ","))
	}
	return strings.Join(words, " ")
}

func proxied(hostName, flags string) *SSHHost {
	return &SSHHost{HostName: hostName, ProxyCommand: "/bin/ssm-proxy connect " + flags + " '--alias=%n' '%r@%h' %p"}
}

func TestWhereAWordLeads(t *testing.T) {
	suffixes := []string{"", prod, staging}
	for _, test := range []struct {
		laptop
		want string
	}{
		{laptop{line: "web"}, "web//"},
		{laptop{line: "SSM_PROXY_PROFILE=prod --profile=staging web"}, "web/staging/"},
		{laptop{use: ForSSH, line: "SSM_PROXY_PROFILE=prod --profile=staging web"}, "web/staging/"},
		{laptop{line: "SSM_PROXY_REGION=us-east-1 --regions=eu-west-1,eu-west-2 web"}, "web//eu-west-1,eu-west-2"},
		{
			laptop{line: "AWS_PROFILE=prod AWS_REGION=eu-west-2 web.staging.ssm", setups: suffixes},
			"web/staging/us-east-1 web.staging/staging/us-east-1",
		},
		{laptop{line: "SSM_PROXY_SUFFIX=prod --region=eu-west-1 web", setups: suffixes}, "web/prod/eu-west-1"},
		{laptop{line: "AWS_PROFILE=prod web.eu-west-1"}, "web//eu-west-1 web.eu-west-1//us-east-1,eu-west-1"},
		{laptop{line: anID + ".sa-east-1.prod.ssm", setups: suffixes}, anID + "/prod/sa-east-1"},

		// A set-up with no suffix.
		{laptop{line: "AWS_PROFILE=staging web", setups: []string{"--profile=staging"}}, "web//"},
		{laptop{line: "web", setups: []string{"--profile=staging"}}, "web/staging/"},
		{laptop{line: "AWS_PROFILE=prod --profile=prod web.ssm", setups: []string{"--profile=staging"}}, "web/prod/"},
		{laptop{line: "AWS_PROFILE=prod " + anID, setups: []string{"--profile=staging"}}, anID + "//"},
		{
			laptop{line: "AWS_PROFILE=prod web", setups: []string{"--regions=us-east-1,eu-west-1"}},
			"web// web//us-east-1,eu-west-1",
		},
		{
			laptop{use: ForSSH, line: "--region=us-east-1 web.eu-west-1.ssm", setups: []string{"--region=us-east-1"}},
			"web//eu-west-1 web.eu-west-1//us-east-1,eu-west-1",
		},
		{
			laptop{use: ForSSH, line: "SSM_PROXY_PROFILE=prod --profile=staging " + anID, setups: []string{"--profile=staging"}},
			anID + "/prod/",
		},

		// A suffix that only a ProxyCommand knows, or that stands for no account where there is just one.
		{laptop{use: ForSSH, line: "--suffix=own --profile=prod web.own.ssm"}, "web/prod/ web.own/prod/"},
		{laptop{line: "web.own.ssm", ssh: proxied("web.own.ssm", "--suffix own --profile prod")}, "web/prod/ web.own/prod/"},
		{laptop{line: "--suffix=eu web", setups: []string{"--suffix=eu --region=eu-west-1"}, keysOut: true},
			"web//eu-west-1"},

		// Aliases, and the names that hosts prints.
		{
			laptop{line: "AWS_PROFILE=prod box", setups: suffixes, ssh: proxied("web.staging.ssm", staging)},
			"web/staging/us-east-1 web.staging/staging/us-east-1 | box//",
		},
		{laptop{line: "box", ssh: &SSHHost{HostName: anID, ProxyCommand: "aws ssm start-session"}}, anID + "//"},
		{
			laptop{line: "box", ssh: &SSHHost{HostName: "box", ProxyCommand: "env AWS_PROFILE=staging ssm-proxy connect db"}},
			"db/staging/",
		},
		{laptop{line: "box", ssh: &SSHHost{HostName: "example.com", ProxyCommand: "corkscrew connect %h"}}, "box//"},
		{laptop{line: "AWS_PROFILE=prod web.eu-west-1.prod.ssm-host", setups: suffixes}, "web/prod/eu-west-1"},
		{laptop{line: "web." + anID + ".eu-west-1.staging.ssm-host"}, anID + "/staging/eu-west-1"},
	} {
		got, err := Resolve(test.input(t))
		spelt := spell(got.Query.Readings())
		if len(got.Query.Namesakes) > 0 {
			spelt += " | " + spell(got.Query.Namesakes)
		}
		if err != nil || spelt != test.want {
			t.Errorf("%+v:\n got %s, %v\nwant %s", test.laptop, spelt, err, test.want)
		}
	}
}

func TestWhatIsRefused(t *testing.T) {
	suffixes := []string{"", prod, staging}
	alias := proxied("web.staging.ssm", staging)
	for _, test := range []struct {
		laptop
		want string
	}{
		{laptop{line: "--profile= web"}, "--profile is empty"},
		{laptop{line: "--reason= web"}, "--reason is empty"},
		{laptop{line: "SSM_PROXY_SUFFIX= web"}, "SSM_PROXY_SUFFIX is empty"},
		{laptop{line: "web", setups: []string{"--profile="}}, "has an empty --profile"},
		{laptop{line: "SSM_PROXY_REGION=europe web"}, `"europe" is not a region's name`},
		{laptop{line: "SSM_PROXY_TRANSPORT=pigeon web"}, "in SSM_PROXY_TRANSPORT"},

		{laptop{line: "--suffix=staging web"}, "--suffix=staging is not set up"},
		{laptop{line: "--suffix=staging --profile=prod web.staging.ssm"}, "--suffix=staging is not set up"},
		{laptop{line: "SSM_PROXY_SUFFIX=stage web", setups: suffixes}, "SSM_PROXY_SUFFIX=stage is not set up"},
		{laptop{line: "AWS_PROFILE=prod web.staging.ssm", setups: []string{"--suffix=staging"}}, "has no profile"},
		{laptop{use: ForSSH, line: "AWS_PROFILE=prod --suffix=staging web.staging.ssm"}, "has no profile"},
		{laptop{line: "web.prod.ssm", setups: []string{prod, "--suffix=prod --profile=x"}}, "in file0 and in file1"},

		{laptop{line: "--suffix=prod web.staging.ssm", setups: suffixes}, "--suffix=prod contradicts *.staging.ssm"},
		{
			laptop{line: "SSM_PROXY_PROFILE=prod web.staging.ssm", setups: suffixes},
			"SSM_PROXY_PROFILE=prod contradicts *.staging.ssm, which is set up with --profile=staging",
		},
		{laptop{use: ForSSH, line: "SSM_PROXY_PROFILE=prod " + staging + " web.staging.ssm"}, "PROFILE=prod contradicts"},
		{laptop{line: "--regions=eu-west-1,sa-east-1 web.prod.ssm", setups: suffixes}, "sa-east-1 contradicts *.prod.ssm"},
		{laptop{line: "--region=us-east-1 web.eu-west-1"}, "--region=us-east-1 contradicts the region eu-west-1"},
		{laptop{use: ForSSH, line: "--region=us-east-1 web.eu-west-1"}, "contradicts the region eu-west-1"},
		{laptop{line: "SSM_PROXY_REGION=us-east-1 ip-10-0-0-1.eu-west-1.compute.internal"}, "contradicts the region"},
		{laptop{line: "--region=us-east-1 --regions=eu-west-1 web"}, "--region=us-east-1 contradicts --regions=eu-west-1"},
		{laptop{use: ForSSH, bySSH: true, line: "SSM_PROXY_PROFILE=staging --profile=prod " + anID}, "contradicts --profile"},
		{laptop{line: "--profile=prod box", setups: suffixes, ssh: alias}, "contradicts ssh's alias box"},
		{laptop{line: "--profile=prod web.eu-west-1.staging.ssm-host"}, "contradicts the name"},

		{
			laptop{line: "AWS_PROFILE=prod web", setups: []string{"--profile=staging"}},
			"ssh is set up to use profile staging, but this command would use profile prod, from AWS_PROFILE",
		},
		{laptop{line: "AWS_PROFILE=prod", setups: []string{"--profile=staging"}}, "profile staging, but"},
		{laptop{line: "AWS_REGION=us-east-1 web", setups: []string{"--profile=staging"}}, "profile default"},
		{
			laptop{line: "AWS_PROFILE=staging AWS_ACCESS_KEY_ID=x web", setups: []string{"--profile=staging"}},
			"the credentials in the environment",
		},
		{laptop{line: "AWS_PROFILE=prod web", setups: []string{"--region=eu-west-1"}}, "us-east-1, from profile prod"},
		{laptop{line: "AWS_PROFILE=prod web.ssm", ssh: proxied("web.ssm", "--profile staging")}, "profile staging, but"},
		{
			laptop{use: ForSSH, line: "SSM_PROXY_PROFILE=prod --profile=staging web.ssm", setups: []string{"--profile=staging"}},
			"SSM_PROXY_PROFILE=prod contradicts ssh's configuration",
		},

		{
			laptop{line: "box", ssh: &SSHHost{HostName: "web.ssm", ProxyCommand: "aws-vault exec x -- ssm-proxy connect %h"}},
			"a proxy of your own",
		},
		{laptop{line: "box", ssh: &SSHHost{HostName: "web.ssm", ProxyJump: "gateway"}}, "a proxy of your own"},
		{laptop{line: "web.eu-west-1.nonesuch.ssm-host"}, `"nonesuch" is no suffix`},
	} {
		if got, err := Resolve(test.input(t)); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v:\n got %s, %v\nwant %s", test.laptop, spell(got.Query.Readings()), err, test.want)
		}
	}
}

func TestAnAliasBringsItsUserPortAndFlags(t *testing.T) {
	ssh := proxied(anID, "--profile=staging --key-delivery=auto --reason=alias")
	ssh.User, ssh.Port = "deploy", 2222
	const line = "SSM_PROXY_KEY_DELIVERY=none --reason=typed AWS_REGION=eu-west-1 box"
	got, err := Resolve(laptop{line: line, ssh: ssh}.input(t))
	if err != nil || got.User != "deploy" || got.Port != 2222 || got.KeyDelivery != "auto" || got.Reason != "typed" {
		t.Errorf("got %+v, %v", got, err)
	}
	if want := (Origins{"ssh's alias box", "AWS_REGION", "ssh's alias box"}); got.Origins != want {
		t.Errorf("got %+v", got.Origins)
	}
	if got, _ := Resolve(laptop{line: "root@box", ssh: ssh}.input(t)); got.User != "root" {
		t.Errorf("got the user %q", got.User)
	}
}

func TestOnlyAWordThatNoVariableMovesIsFixed(t *testing.T) {
	for line, want := range map[string]bool{
		anID:                   true,
		prod + " web.prod.ssm": true,
		"SSM_PROXY_REGION=eu-west-1 " + prod + " web.prod.ssm":      false,
		"SSM_PROXY_PROFILE=prod SSM_PROXY_REGION=eu-west-1 web.ssm": false,
		"--profile=prod web.ssm":                                    false,
		"--profile=prod web.eu-west-1.ssm":                          true,
	} {
		if got, err := Resolve(laptop{use: ForSSH, line: line}.input(t)); err != nil || got.IsFixed != want {
			t.Errorf("%s: got %v, %v", line, got.IsFixed, err)
		}
	}
}
