package awsapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// Explain rewrites a non-nil error from a session or an AWS call as a message for the user.
// The result has a hint, no control characters, and none of the secrets that AWS
// quotes when it rejects a signature.
func Explain(err error) *hint.Error {
	problem := err.Error()
	var fix, flags string
	// Where one call led to another, such as for credentials, the outer one wraps
	// the inner, and only the inner says anything.
	if call, ok := errors.AsType[*smithy.OperationError](err); ok {
		explained := explainCall(call)
		problem = strings.Replace(problem, call.Error(), explained.Problem, 1)
		fix, flags = explained.Hint, explained.Flags
	}
	if known, ok := errors.AsType[*hint.Error](err); ok && known.Hint != "" {
		fix, flags = known.Hint, known.Flags
	}
	if fix = cmp.Or(fix, hintFor(err)); fix == "" {
		fix, flags = "Turn logging on for details.", "verbose"
	}
	return &hint.Error{Problem: oneLine(problem), Hint: oneLine(fix), Flags: flags, Err: markDenial(err)}
}

// iamPrefix turns a service's id in the SDK into its prefix in IAM actions.
var iamPrefix = strings.NewReplacer("auto scaling", "autoscaling", " ", "-")

func explainCall(call *smithy.OperationError) *hint.Error {
	if known, ok := errors.AsType[*hint.Error](call.Err); ok {
		return known
	}
	if inner, ok := errors.AsType[*smithy.OperationError](call.Err); ok {
		return explainCall(inner)
	}
	action := iamPrefix.Replace(strings.ToLower(call.ServiceID)) + ":" + call.OperationName
	refusal, ok := errors.AsType[smithy.APIError](call.Err)
	response, answered := errors.AsType[*smithyhttp.ResponseError](call.Err)
	if answered && response.HTTPStatusCode() >= http.StatusBadRequest && (!ok || refusal.ErrorCode() == "UnknownError") {
		status := response.HTTPStatusCode()
		return &hint.Error{Problem: fmt.Sprintf("%s failed with HTTP %d: %s", action, status, http.StatusText(status))}
	}
	if !ok {
		if errors.Is(call.Err, context.DeadlineExceeded) {
			return &hint.Error{Problem: action + " got no answer in time", Hint: hintNetwork}
		}
		if request, ok := errors.AsType[*url.Error](call.Err); ok {
			if u, err := url.Parse(request.URL); err == nil {
				return &hint.Error{Problem: fmt.Sprintf("cannot reach %s for %s: %v", u.Host, action, request.Err)}
			}
		}
		return &hint.Error{Problem: fmt.Sprintf("%s failed: %v", action, call.Err)}
	}

	// Later lines may quote the request, session token and all.
	message, _, _ := strings.Cut(strings.TrimSpace(refusal.ErrorMessage()), "\n")
	message, _, _ = strings.Cut(message, "The Canonical String")
	message, _, _ = strings.Cut(message, " Encoded authorization failure message")
	failed := fmt.Sprintf("%s failed with %s: %s", action, refusal.ErrorCode(), message)
	code := refusal.ErrorCode()
	switch {
	case IsDenied(refusal):
		return &hint.Error{
			Problem: fmt.Sprintf("access denied to %s: %s", action, message),
			Hint:    fmt.Sprintf("Ask for the IAM action %s; deploy/iam has the policies.", action),
		}
	case code == "TargetNotConnected":
		return &hint.Error{
			Problem: "the target is not connected to Session Manager",
			Hint: "Check the region and the profile, as either may be wrong, and that the instance and its SSM agent " +
				"are running.",
		}
	case strings.Contains(message, "Signature expired"), strings.Contains(message, "Signature not yet current"):
		// AWS gives a wrong clock the code of any other bad signature, so only the text tells.
		return &hint.Error{Problem: failed, Hint: "Correct this machine's clock."}
	case strings.HasPrefix(code, "ExpiredToken"), code == "RequestExpired":
		return &hint.Error{Problem: "the AWS credentials have expired", Hint: "Renew the credentials, or choose others."}
	case IsStale(refusal), code == "InvalidSignatureException", code == "SignatureDoesNotMatch":
		return &hint.Error{Problem: failed, Hint: "Check the credentials, and that the region is enabled for their account."}
	case IsThrottled(refusal):
		return &hint.Error{
			Problem: failed,
			Hint:    "The account is over its request rate; try again with fewer connections at once.",
		}
	case code == "InvalidInstanceId":
		return &hint.Error{
			Problem: failed,
			Hint:    "Check that the SSM agent is running there, and that you may send commands to it.",
		}
	case code == "InvalidDocument":
		return &hint.Error{Problem: failed, Hint: "Check the document's name, and that it exists in this region."}
	case strings.Contains(code, "NotFound"):
		return &hint.Error{Problem: failed, Hint: "Check the region and the profile, as either may be wrong."}
	}
	return &hint.Error{Problem: failed}
}

const hintNetwork = "Check the network, HTTPS_PROXY and NO_PROXY, and the region's spelling."

func hintFor(err error) string {
	upgrade, refused := errors.AsType[*datachannel.UpgradeError](err)
	_, closed := errors.AsType[*datachannel.ClosedError](err)
	_, fast := errors.AsType[*datachannel.FastUploadError](err)
	_, network := errors.AsType[net.Error](err)
	// A bare system error passes for a net.Error, so files are ruled out first.
	_, onFile := errors.AsType[*fs.PathError](err)
	_, onLink := errors.AsType[*os.LinkError](err)
	switch {
	case untrusted(err):
		return "If a proxy inspects TLS here, put its CA certificate in a PEM file " +
			"and name that in AWS_CA_BUNDLE or the profile's ca_bundle."
	case refused && upgrade.StatusCode == http.StatusForbidden:
		return "Ask for the IAM action ssmmessages:OpenDataChannel, and check that no proxy or firewall blocks websockets."
	case refused:
		return "Check that no proxy or firewall blocks websockets to that host."
	case errors.Is(err, datachannel.ErrRefused):
		return "Check the port, and that sshd or the server you want listens on localhost on the instance."
	case errors.Is(err, datachannel.ErrUnread):
		return "Read the output faster, such as into a file, and check that the folder for temporary files has room."
	case fast:
		return "Connect again. If AWS ends every fast upload, keep to frames of 1024 bytes."
	case closed:
		return "Connect again; the account's Session Manager preferences set the idle and maximum session times."
	case errors.Is(err, datachannel.ErrIncomplete):
		return "Connect again, and repeat any transfer that was under way."
	case onFile, onLink:
		return "Check that file, its permissions, and the space on its disk."
	case strings.Contains(err.Error(), "and custom endpoint are not supported"):
		// The SDK's endpoint rules have no error type.
		return "An endpoint's URL excludes FIPS and dual-stack: turn those off, and give such an endpoint's own URL."
	case network:
		return hintNetwork
	}
	return ""
}

// CredentialsError explains a failure to get credentials.
func CredentialsError(err error) *hint.Error {
	if known, ok := errors.AsType[*hint.Error](err); ok {
		return known
	}
	return &hint.Error{
		Problem: "cannot get AWS credentials: " + Explain(err).Problem,
		Hint:    "Check the AWS profile and environment.",
		Err:     markDenial(err),
	}
}

func oneLine(text string) string {
	return safetext.Printable(strings.TrimSpace(spaceForBreaks.Replace(text)))
}

var spaceForBreaks = strings.NewReplacer("\r", " ", "\n", " ", "\t", " ")
