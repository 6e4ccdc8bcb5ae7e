package probe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/aws/smithy-go"
	"github.com/gorilla/websocket"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
)

// An Outcome is the short answer to a point.
type Outcome string

// The outcomes.
const (
	NotSettled Outcome = "not settled"
	Accepted   Outcome = "accepted"
	Refused    Outcome = "refused"
	Answered   Outcome = "answered"
	Ignored    Outcome = "ignored"
	Seen       Outcome = "seen"
	NotSeen    Outcome = "not seen"
	Slowed     Outcome = "slowed"
	Dropped    Outcome = "dropped"
	Paused     Outcome = "paused"
	HungUp     Outcome = "websocket closed"
	Ended      Outcome = "session ended"
	HeldBack   Outcome = "agent held back"
	Kept       Outcome = "kept"
	Survived   Outcome = "session went on"
	Silent     Outcome = "silence"
	Garbled    Outcome = "garbled"
)

// A Finding is an outcome, with what was measured or why nothing was.
type Finding struct {
	Outcome Outcome
	Detail  string
}

func found(outcome Outcome, format string, arguments ...any) Finding {
	return Finding{outcome, fmt.Sprintf(format, arguments...)}
}

// holds adds that ssm-proxy's assumption is right.
func (f Finding) holds() Finding {
	return found(f.Outcome, "%s The assumption holds.", f.Detail)
}

// fails adds that ssm-proxy's assumption is wrong, and what comes of that.
func (f Finding) fails(consequence string) Finding {
	return found(f.Outcome, "%s The assumption fails: %s.", f.Detail, consequence)
}

// A Row is the finding on one point.
type Row struct {
	Point   string
	Finding Finding
}

// A Report has a row for every point.
type Report []Row

// String returns a Markdown table.
func (r Report) String() string {
	var table strings.Builder
	table.WriteString("| Point | Outcome | Detail |\n|---|---|---|\n")
	for _, row := range r {
		fmt.Fprintf(&table, "| %s | %s | %s |\n", row.Point, row.Finding.Outcome, row.Finding.Detail)
	}
	return table.String()
}

// A problem is an error in this package's own words, and so is fit for a report.
type problem string

func (p problem) Error() string { return string(p) }

const (
	errSilence     problem = "no answer came"
	errEnded       problem = "the service ended the session"
	errBroken      problem = "the connection broke"
	errCredentials problem = "the credentials could not be had"
	errLogin       problem = "the login or its command failed"
	errExitStatus  problem = "the command failed"
	errNoEndpoint  problem = "the instance has no EC2 Instance Connect Endpoint that is ready"
	errNotSSH      problem = "the server did not go on to a key exchange"
)

var knownCodes = []string{
	"AccessDeniedException", "DoesNotExistException", "ExpiredTokenException", "InternalServerError",
	"InvalidDocument", "InvalidSignatureException", "TargetNotConnected", "ThrottlingException",
	"UnauthorizedOperation", "UnrecognizedClientException", "ValidationException",
}

// describe never quotes an error, since AWS's name accounts, instances and sessions.
func describe(err error) string {
	if own, ok := errors.AsType[problem](err); ok {
		return string(own)
	}
	if refusal, ok := errors.AsType[*datachannel.UpgradeError](err); ok {
		return fmt.Sprintf("the upgrade got HTTP %d", refusal.StatusCode)
	}
	if closed, ok := errors.AsType[*websocket.CloseError](err); ok {
		return fmt.Sprintf("the websocket closed with status %d", closed.Code)
	}
	if failure, ok := errors.AsType[smithy.APIError](err); ok {
		if slices.Contains(knownCodes, failure.ErrorCode()) {
			return "AWS answered " + failure.ErrorCode()
		}
		return "AWS answered with an error"
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return "the time ran out"
	}
	if _, ok := errors.AsType[*net.OpError](err); ok {
		return "the network failed"
	}
	return "an error that may name private things"
}

func isHangUp(err error) bool {
	_, closed := errors.AsType[*websocket.CloseError](err)
	return closed || errors.Is(err, errBroken)
}
