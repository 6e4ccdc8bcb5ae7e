package shell

import (
	"fmt"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

func TestACommandIsAskedForItsExitCodeUnlessTheUserHasChosen(t *testing.T) {
	const arn = "arn:aws:ssm:us-east-1::document/" + commandDocument
	for _, test := range []struct {
		request Request
		want    string
	}{
		{Request{}, "map[]"},
		{Request{Document: commandDocument}, "map[separateOutputStream:[true]]"},
		{Request{Document: arn, Parameters: map[string][]string{"c": {"ls"}}}, "map[c:[ls] separateOutputStream:[true]]"},
		{Request{Document: arn, Parameters: map[string][]string{exitCodeParameter: {"false"}}},
			"map[separateOutputStream:[false]]"},
	} {
		if got := fmt.Sprint(test.request.askingForExitCode().Parameters); got != test.want {
			t.Errorf("%+v: got %s", test.request, got)
		}
	}
}

func TestAShellIsToldFromACommand(t *testing.T) {
	command := map[string][]string{"command": {"ls"}}
	for _, test := range []struct {
		request     Request
		kind        target.Kind
		sessionType string
		want        bool
	}{
		{Request{}, target.Instance, "", true},
		{Request{Document: "Custom"}, target.Instance, "", false},
		{Request{Document: "Custom"}, target.Instance, "Standard_Stream", true},
		{Request{}, target.Container, "InteractiveCommands", true},
		{Request{Parameters: command}, target.Container, "InteractiveCommands", false},
	} {
		if got := test.request.isShell(target.Target{Kind: test.kind}, test.sessionType); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
