package setup

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
)

func TestRenderSuitsTheInstallation(t *testing.T) {
	for name, test := range map[string]struct {
		ssh           openssh.Installation
		program       string
		wants, absent []string
	}{
		"old": {
			openssh.Installation{OS: "linux", Major: 8, Minor: 4}, "/bin/p",
			[]string{"ControlPersist"}, []string{"KnownHostsCommand"},
		},
		"new": {openssh.Installation{OS: "darwin", Major: 10}, "/bin/p", []string{"KnownHostsCommand /bin/p "}, nil},
		"windows": {
			openssh.Installation{OS: "windows", Major: 9, Minor: 5}, `C:\Program Files\p.exe`,
			[]string{`ProxyCommand "C:/Program Files/p.exe" connect "%r@%h" %p`, `KnownHostsCommand "C:/Program Files/p.exe" `},
			[]string{"ControlMaster", "ControlPersist", "'"},
		},
	} {
		s := Setup{SSH: test.ssh, Program: test.program, sshDir: "/home/u/.ssh"}
		text, err := s.renderRoutes([]Block{{Route: openssh.Route{Identity: "~/id"}, Reuse: true}}, survey{})
		for _, want := range test.wants {
			if err != nil || !strings.Contains(text, want) {
				t.Errorf("%s: no %q in %s: %v", name, want, text, err)
			}
		}
		for _, unwanted := range test.absent {
			if strings.Contains(text, unwanted) {
				t.Errorf("%s: %q in %s", name, unwanted, text)
			}
		}
	}
}

func TestRenderSuitsGitsSSH(t *testing.T) {
	git := openssh.Installation{OS: "windows", Major: 9, Minor: 9, FromGit: true}
	s := Setup{SSH: git, Program: `D:\tools\p.exe`, ownDir: `C:\Users\me\.ssh\ssm-proxy`}
	blocks := []Block{{Route: openssh.Route{Identity: "~/id"}}}
	const (
		include   = "    Include C:/Users/me/.ssh/ssm-proxy/windows"
		gitLookUp = "    KnownHostsCommand /d/tools/p.exe known-hosts"
	)
	text, _ := s.renderRoutes(blocks, survey{})
	if !strings.Contains(text, include+"\n"+gitLookUp) {
		t.Errorf("the line for Git's ssh does not follow the Include:\n%s", text)
	}
	if own := s.renderWindows(); !strings.Contains(own, "\nKnownHostsCommand D:/tools/p.exe known-hosts") {
		t.Errorf("Windows's own ssh gets:\n%s", own)
	}

	// Git's ssh would find a file on a share too, and then refuse the path in it.
	s.ownDir = `\\server\me\.ssh\ssm-proxy`
	text, _ = s.renderRoutes(blocks, survey{})
	if strings.Contains(text, "Include") || !strings.Contains(text, gitLookUp) || s.renderWindows() != "" {
		t.Errorf("on a share:\n%s", text)
	}
}

// Files that users have must open in every later release.
func TestARecordOfVersionOneOpens(t *testing.T) {
	blocks, err := parseBlocks("Host x\r\n# ssm-proxy setup record: " +
		`{"version":1,"blocks":[{"suffix":"prod",` +
		`"route":{"flags":["--profile=p"],"identity":"~/id","default_keys":true,"resume_timeout_ns":5},` +
		`"bound":true}]}` + "\r\n")
	route := openssh.Route{Flags: []string{"--profile=p"}, Identity: "~/id", DefaultKeys: true, ResumeTimeout: 5}
	if err != nil || !reflect.DeepEqual(blocks, []Block{{Suffix: "prod", Route: route}}) {
		t.Errorf("got %+v, %v", blocks, err)
	}
}

func TestTheRecordOfManyBlocksHasOnlyShortLines(t *testing.T) {
	var blocks []Block
	for n := range 40 {
		flags := []string{"--reason=" + strings.Repeat("# 東京 ", n)}
		blocks = append(blocks, Block{Suffix: fmt.Sprint("account", 99-n), Route: openssh.Route{Flags: flags}})
	}
	old := &Setup{SSH: openssh.Installation{Major: 7, Minor: 4}, Program: "/usr/bin/ssm-proxy"}
	text, err := old.renderRoutes(blocks, survey{})
	if err != nil {
		t.Fatal(err)
	}
	for _, saved := range []string{text, strings.ReplaceAll(text, "\n", "\r\n")} {
		if got, err := parseBlocks(saved); err != nil || !reflect.DeepEqual(got, blocks) {
			t.Errorf("got %d blocks, and %v", len(got), err)
		}
	}
}
