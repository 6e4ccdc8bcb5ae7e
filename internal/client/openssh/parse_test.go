package openssh

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestParseCommandLine(t *testing.T) {
	for text, want := range map[string]string{
		"web":                         "[] web [] []",
		"-vp 22 me@web -A ls -l":      "[-vp 22] me@web [-A] [ls -l]",
		"-p22 -- web -A":              "[-p22] web [] [-A]",
		"web -t -- -x":                "[] web [-t] [-x]",
		"ssh://me@web:2222 uptime":    "[-p 2222] me@web [] [uptime]",
		"web -L":                      "ssh's option -L needs a value",
		"web --region=secret-looking": "ssh has no option --region; ssm-proxy's flags go before the target",
	} {
		line, err := ParseCommandLine(strings.Fields(text), nil)
		got := fmt.Sprintf("%v %s %v %v", line.Before, line.Destination, line.After, line.Command)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestTheLastValueOfAnOptionCounts(t *testing.T) {
	line, err := ParseCommandLine(strings.Fields("-GFfirst -l -s web -F second"), nil)
	if err != nil || line.Value('F') != "second" || !line.Has('G') || line.Has('s') || line.Value('l') != "-s" {
		t.Errorf("got %v, %v", line.byLetter(), err)
	}
}

func TestParseDirective(t *testing.T) {
	for line, want := range map[string]Directive{
		"  HostName web.ssm # why":      {"hostname", []string{"web.ssm"}},
		`IdentityFile="/My Keys/a#b" c`: {"identityfile", []string{"/My Keys/a#b", "c"}},
		"User = ann\r":                  {"user", []string{"ann"}},
		"# Host web":                    {},
	} {
		if got := ParseDirective(line); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %q", line, got)
		}
	}
}

func TestParseProxyCommand(t *testing.T) {
	for line, want := range map[string]string{
		"ssm-proxy connect '%r@%h' %p":                     "[] [connect me@web 22] false",
		`sh -c "exec env A=1 /bin/ssm-proxy connect %n%%"`: "[A=1] [connect box%] false",
		"aws-vault exec prod -- ssm-proxy connect %h":      "[] [connect web] true",
		"renamed connect %r@%h":                            "[] [connect me@web] false",
		"cloudflared connect %h":                           "",
		"":                                                 "",
	} {
		got := ""
		if command, isOurs := ParseProxyCommand(line, Tokens{Host: "web", Alias: "box", User: "me", Port: 22}); isOurs {
			got = fmt.Sprint(command.Environment, command.Arguments(), command.IsWrapped())
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
