package report

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/login/pinfile"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/endpoint"
)

// Explain puts an error in words for someone at the command line: to the library's hint
// it adds the flags and commands that help.
func Explain(err error) *hint.Error {
	explained := awsapi.Explain(err)
	if final, ok := errors.AsType[*finalError](err); ok {
		explained.Hint, explained.Flags = final.hint, final.flags
		return explained
	}
	hostKey, isHostKey := errors.AsType[*login.HostKeyError](err)
	_, tooFast := errors.AsType[*datachannel.FastUploadError](err)
	switch added, flags := flagAdvice(err); {
	case isHostKey:
		explained.Hint, explained.Flags = hostKeyHint(hostKey), ""
	case tooFast:
		explained.Hint = "The instance may have gone down, or AWS may limit how fast a session uploads. Try again: " +
			"if it recurs, uploads go slower for an hour, and --frame-size 1024 keeps them so."
		explained.Flags = "frame-size"
	case errors.Is(err, target.ErrNoRegion):
		explained.Hint, explained.Flags = HintRegion, ""
	case explained.Flags == "verbose":
		explained.Hint = "Run again with -v for details."
	case added != "":
		explained.Hint += " " + added
		explained.Flags += " " + flags
	}
	return explained
}

// WithHint gives an error a hint to which Explain adds nothing. flags are as in [hint.Error].
func WithHint(err error, text, flags string) error { return &finalError{err, text, flags} }

// ExtendHint puts text before and after the hint that Explain gives an error.
func ExtendHint(before string, err error, after string) error {
	explained := Explain(err)
	return WithHint(err, before+explained.Hint+after, explained.Flags)
}

type finalError struct {
	error
	hint, flags string
}

func (e *finalError) Unwrap() error { return e.error }

// HintRegion is for a region that is missing or is no region's name.
const HintRegion = "Pass --region, set AWS_REGION, or give the profile a region, such as eu-west-1."

// flagAdvice returns a sentence to add to the library's hint, and the flags in it.
func flagAdvice(err error) (sentence, flags string) {
	if _, complete := errors.AsType[*resolve.MissingError](err); complete {
		return "", ""
	}
	switch {
	case errors.Is(err, login.ErrNeedsOtherDelivery):
		return "Use --key-delivery run-command; --key-delivery auto, for Windows and mi- nodes; " +
			"or none, with a key of your own.", "key-delivery"
	case errors.Is(err, login.ErrDenied):
		return "Otherwise use --key-delivery run-command, or for FIPS --key-type rsa.", "key-delivery key-type"
	case errors.Is(err, endpoint.ErrNotRunning):
		return "--start does both, and --wait 2m waits for one that is booting.", "start wait"
	case errors.Is(err, target.ErrAmbiguous):
		return "If any of them will do, write any.NAME or pass --any.", "any"
	case errors.Is(err, target.ErrNotFound):
		return "`ssm-proxy list` shows what there is.", ""
	}
	switch awsapi.ErrorCode(err) {
	case "TargetNotConnected":
		return "--wait 2m waits for one that is booting.", "wait"
	case "ExpiredToken", "ExpiredTokenException", "RequestExpired":
		return "--profile chooses them.", "profile"
	case "InvalidDocument":
		return "--document sets it.", "document"
	}
	return "", ""
}

func hostKeyHint(err *login.HostKeyError) string {
	forget := fmt.Sprintf("run `ssm-proxy known-hosts forget %s`", err.InstanceID)
	if errors.Is(err, pinfile.ErrMismatch) {
		return "If you know that its keys were replaced, " + forget + "."
	}
	if errors.Is(err, login.ErrNotPinned) {
		return "Set SSM_PROXY_STATE_DIR to a folder that can be written, and that lasts."
	}
	if errors.Is(err, login.ErrConsoleFailed) {
		return "Try again, or to trust the key that the instance offers next, " + forget + "."
	}
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return "That is the instance's pinned host key. Make it a file that you can read, or " + forget + "."
	}
	return "Restore that file, or to trust the key that the instance offers next, " + forget + "."
}
