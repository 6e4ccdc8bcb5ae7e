package sshuser

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

func TestConnectTakesOnlyItsOwnChoice(t *testing.T) {
	t.Setenv("SSM_PROXY_STATE_DIR", t.TempDir())
	t.Setenv("XDG_RUNTIME_DIR", t.TempDir())
	found := Choice{Key: "key", User: "ubuntu", LocalUser: "ann", Candidates: make([]target.Target, 1)}
	unknown := Choice{Key: "key", User: noUser, LocalUser: "ann", Problem: "it implies no user"}
	refused := Choice{Key: "key", User: "ann", LocalUser: "ann", Refused: true}
	for name, test := range map[string]struct {
		saved     Choice
		key, user string
		taken     bool
		problem   string
	}{
		"the chosen user":       {saved: found, key: "key", user: "ubuntu", taken: true},
		"other settings":        {saved: found, key: "other", user: "ubuntu"},
		"a stated user":         {saved: found, key: "key", user: "root"},
		"ssh missed the file":   {saved: found, key: "key", user: "ann", problem: "ssh did not take the user ubuntu"},
		"an unknown user":       {saved: unknown, key: "key", user: noUser, problem: "it implies no user"},
		"unknown, but stated":   {saved: unknown, key: "key", user: "ann"},
		"the lookup had failed": {saved: refused, key: "key", user: "ann", taken: true},
	} {
		if err := choices.Save(test.saved); err != nil {
			t.Fatal(err)
		}
		if Chose("root") || Chose(test.saved.User) == test.saved.Refused {
			t.Errorf("%s: ssh would read the wrong file", name)
		}
		got, err := Take(test.key, target.Destination{User: test.user, Host: "web.ssm"})
		if reflect.DeepEqual(got, test.saved) != test.taken || (err == nil) != (test.problem == "") ||
			err != nil && !strings.Contains(err.Error(), test.problem) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
		if Chose(test.saved.User) {
			t.Errorf("%s: the choice is still there", name)
		}
	}
}

func TestAUserFileIsWrittenOnceAndRemovedAlone(t *testing.T) {
	t.Setenv("SSM_PROXY_STATE_DIR", t.TempDir())
	dir := filepath.Join(t.TempDir(), "[users]")
	request := Request{Destination: target.Destination{User: "ann lee", Host: "web.ssm"}, UserFiles: dir}
	write := func() error { return request.writeUserFile(t.Context(), "ssm-proxy", "ubuntu") }
	err := errors.Join(write(), write())
	files, _ := os.ReadDir(dir)
	if err != nil || len(files) != 1 {
		t.Fatalf("%v, with %d files", err, len(files))
	}
	content, err := os.ReadFile(filepath.Join(dir, files[0].Name()))
	want := regexp.MustCompile(`host web\.ssm user ann\*lee exec ".* default-user --chose=ubuntu"\n +User ubuntu\n$`)
	if err != nil || !want.Match(content) {
		t.Errorf("%v:\n%s", err, content)
	}
	RemoveFiles(dir)
	if _, err := os.Stat(dir); err == nil {
		t.Error("the folder is still there")
	}
}

func TestTheFirstStepIsRecognised(t *testing.T) {
	line := openssh.ParseDirective("Match host *.ssm " + FirstStep("/My Tools/ssm-proxy", []string{"--user-files=~/u"}))
	if !IsFirstStep(line) || IsFirstStep(openssh.ParseDirective(`Match exec "true"`)) {
		t.Errorf("read as %q", line)
	}
}
