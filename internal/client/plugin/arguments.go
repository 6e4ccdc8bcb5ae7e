package plugin

import (
	"encoding/json"
	"os"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// invocation is what a caller passes: the reply to its own StartSession, the region,
// "StartSession", and optionally a profile and its request. A sixth argument is meant
// to be the SSM endpoint, but callers put other URLs there, so it is never used.
type invocation struct {
	sessionID  string
	ticket     datachannel.Ticket
	region     string
	profile    string
	request    request
	hasRequest bool
}

// request is the caller's StartSession request. ECS's callers fill in only the target.
type request struct {
	Target, DocumentName string
	Parameters           struct{ SeparateOutputStream []string }
}

const replyVariable = "AWS_SSM_START_SESSION_RESPONSE"

// parseArguments never quotes an argument in an error, since the first holds the token.
func parseArguments(args []string) (invocation, error) {
	invalid := func(problem string) (invocation, error) {
		return invocation{}, &hint.Error{
			Problem: problem,
			Hint:    "This program is for the AWS CLI or Packer to run, not for direct use.",
		}
	}
	if args[2] != "StartSession" {
		return invalid("Invalid Operation")
	}
	reply := args[0]
	if strings.HasPrefix(reply, replyVariable) {
		reply = os.Getenv(args[0])
		_ = os.Unsetenv(args[0]) // keep it from a credential_process
	}
	var session struct{ SessionID, StreamURL, TokenValue string }
	err := json.Unmarshal([]byte(reply), &session)
	if err != nil || session.SessionID == "" || session.StreamURL == "" || session.TokenValue == "" {
		return invalid("the first argument is not a StartSession reply with SessionId, StreamUrl and TokenValue")
	}
	call := invocation{
		sessionID: session.SessionID,
		ticket:    datachannel.Ticket{URL: session.StreamURL, Token: session.TokenValue},
		region:    args[1],
	}
	if len(args) > 3 {
		call.profile = args[3]
	}
	call.hasRequest = len(args) > 4 && args[4] != ""
	if call.hasRequest && json.Unmarshal([]byte(args[4]), &call.request) != nil {
		return invalid("the fifth argument is not a StartSession request")
	}
	return call, nil
}

// Only the agent's handshake settles the kind of session, but AWS's own documents imply it.

func (i invocation) surelyPort() bool {
	return i.request.DocumentName == "AWS-StartSSHSession" || i.surelyForward()
}

func (i invocation) surelyForward() bool {
	return strings.HasPrefix(i.request.DocumentName, "AWS-StartPortForwardingSession")
}

func (i invocation) surelyNotStdio() bool {
	document := i.request.DocumentName
	if !i.hasRequest || document == "AWS-StartSSHSession" {
		return false
	}
	return document == "" || strings.HasPrefix(document, "AWS-Start")
}

// isShell reports whether the session is known to be a shell, which ends only when it
// is told to. Anything else may be a command, with an end of its own.
func (i invocation) isShell(agent datachannel.Handshake) bool {
	if agent.SessionType != "" {
		return agent.SessionType == "Standard_Stream"
	}
	document := i.request.DocumentName
	defaultDocument := document == "" || document == "SSM-SessionManagerRunShell"
	return i.hasRequest && defaultDocument && !strings.HasPrefix(i.request.Target, "ecs:")
}
