package dist

import (
	"debug/buildinfo"
	"go/version"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
)

// checkNotices holds the notices in a folder against the programs' own record of what they contain.
func checkNotices(t *testing.T, dir string, programs ...string) {
	t.Helper()
	notices := rig.ReadFile(t, dir+"/THIRD-PARTY-NOTICES.txt")
	rig.Contains(t, notices, rig.ReadFile(t, run(t, ".", "go", "env", "GOROOT")+"/LICENSE"), "Apache License")
	rig.Lacks(t, notices, "go.uber.org/goleak", "github.com/ssm-proxy/")
	web := []string{"= @xterm/xterm ", "= @xterm/addon-fit ", "= asciinema-player ", "= solid-js ",
		"The xterm.js authors", "Marcin Kulik", "Ryan Carniato"}
	if slices.ContainsFunc(programs, func(program string) bool { return strings.HasSuffix(program, "/ssm-gatewayd") }) {
		rig.Contains(t, notices, web...)
	} else {
		rig.Lacks(t, notices, web...)
	}
	for _, program := range programs {
		if strings.HasSuffix(program, "/ssm-gatewayd") {
			checkWebLibraries(t, program)
		}
		info, err := buildinfo.ReadFile(program)
		must(t, err)
		for _, module := range info.Deps {
			if !strings.Contains(notices, "======== "+module.Path+" "+module.Version+": ") {
				t.Errorf("no notice for %s", module.Path)
			}
		}
	}
}

// checkWebLibraries is needed because the gateway also builds without them, and then has no terminal or player.
func checkWebLibraries(t *testing.T, program string) {
	t.Helper()
	built := rig.ReadFile(t, program)
	for name := range strings.FieldsSeq("xterm.js xterm.css addon-fit.js asciinema-player.min.js asciinema-player.css") {
		library := rig.ReadFile(t, rig.RepoPath("internal/gateway/web/static/npm/"+name))
		if library == "" || !strings.Contains(built, library) {
			t.Errorf("%s lacks %s", program, name)
		}
	}
}

// Our own code is held to go.mod's version by the compiler and by go vet.
func TestGoModAsksForNoNewerGoThanTheDependencies(t *testing.T) {
	repository := rig.RepoPath(".")
	const template = "{{with .Module}}{{if not .Main}}{{.GoVersion}}{{end}}{{end}}"
	needed := "go1"
	for asked := range strings.FieldsSeq(run(t, repository, "go", "list", "-deps", "-test", "-f", template, "./...")) {
		if version.Compare("go"+asked, needed) > 0 {
			needed = "go" + asked
		}
	}
	rig.Same(t, "go"+run(t, repository, "go", "list", "-m", "-f", "{{.GoVersion}}"), needed)
}
