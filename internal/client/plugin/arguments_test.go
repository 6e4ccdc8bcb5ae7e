package plugin

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
)

const reply = `{"SessionId":"s-1","StreamUrl":"wss://stream.test","TokenValue":"secret"}`

func TestTheReplyComesAsAnArgumentOrInAVariable(t *testing.T) {
	t.Setenv(replyVariable, reply)
	for _, first := range []string{reply, replyVariable} {
		call, err := parseArguments([]string{first, "eu-west-1", "StartSession", "work", `{"Target":"i-1"}`, "ignored"})
		got := []string{call.sessionID, call.ticket.Token, call.region, call.profile, call.request.Target}
		if err != nil || !slices.Equal(got, []string{"s-1", "secret", "eu-west-1", "work", "i-1"}) {
			t.Errorf("got %q, %v", got, err)
		}
	}
	if os.Getenv(replyVariable) != "" {
		t.Error("a credential_process would inherit the token")
	}
}

func TestNoErrorQuotesTheToken(t *testing.T) {
	for _, args := range [][]string{
		{reply, "", "Other"},
		{reply[:len(reply)-1], "", "StartSession"},
		{`{"TokenValue":"secret"}`, "", "StartSession"},
		{reply, "", "StartSession", "", "secret"},
	} {
		if _, err := parseArguments(args); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gave %v", args, err)
		}
	}
	var stdout strings.Builder
	if Main(report.Output{Stdout: &stdout}, []string{reply}) != 1 || strings.Contains(stdout.String(), "secret") {
		t.Errorf("printed %q", stdout.String())
	}
}

func TestTheRequestForetellsTheKindOfSession(t *testing.T) {
	type kind struct{ port, forward, notStdio, shell bool }
	for text, want := range map[string]kind{
		``:                                       {},
		`{"Target":"i-1"}`:                       {notStdio: true, shell: true},
		`{"Target":"ecs:a_b"}`:                   {notStdio: true},
		`{"DocumentName":"AWS-StartSSHSession"}`: {port: true},
		`{"DocumentName":"AWS-StartPortForwardingSession"}`: {port: true, forward: true, notStdio: true},
		`{"DocumentName":"Custom"}`:                         {},
	} {
		call, err := parseArguments([]string{reply, "", "StartSession", "", text})
		got := kind{call.surelyPort(), call.surelyForward(), call.surelyNotStdio(), call.isShell(datachannel.Handshake{})}
		if err != nil || got != want {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
}

func TestBindAddress(t *testing.T) {
	for value, want := range map[string]string{"": "localhost", "*": "", "[::1]": "::1", "[]": "[]"} {
		t.Setenv(bindVariable, value)
		if got := bindAddress(); got != want {
			t.Errorf("%q gave %q", value, got)
		}
	}
}
