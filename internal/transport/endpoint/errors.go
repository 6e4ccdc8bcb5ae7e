package endpoint

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aws/smithy-go"
	"github.com/gorilla/websocket"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
)

const (
	// maxLifetime is the longest that AWS keeps a tunnel.
	maxLifetime = time.Hour
	// lifetimeMargin allows for a service that rounds the lifetime down, or whose clock runs fast.
	lifetimeMargin = 30 * time.Second
)

// ErrNotRunning is wrapped by the error for an instance that is stopped, or on its way up or down.
var ErrNotRunning = fmt.Errorf("it is not running, so %w", errMayBeBooting)

var (
	errMayBeBooting = fmt.Errorf("%w yet", transport.ErrUnreachable)
	errMayBeCapped  = errors.New("a shorter tunnel may be allowed")
	errBusy         = errors.New("the endpoint is busy")
	errTextFrame    = errors.New("it sent text in place of data")
)

var errDenied error = &smithy.GenericAPIError{Code: "AccessDeniedException"}

const deniedHint = "Ask for the IAM action ec2-instance-connect:OpenTunnel, with a maxTunnelDuration of 60 or more; " +
	"deploy/iam has the policies. Check too this machine's clock, and that no proxy blocks websockets."

// AWS documents none of its refusals, so these match their text.
var (
	blamesSignature = regexp.MustCompile(`(?i)InvalidSignature|signature (expired|we calc)|security token`)
	blamesPolicy    = regexp.MustCompile(`(?i)denied|not authorized|duration`)
)

const maxQuotation = 300

// A tunnel is what a request asks for, and what errors have to know about its stream.
type tunnel struct {
	route    Route
	port     int
	lifetime time.Duration
	began    time.Time
	secrets  []string
}

// quote makes the server's text safe to show. It may repeat the signed request, in whole or in part.
func (t tunnel) quote(text string) string {
	for _, secret := range t.secrets {
		if secret != "" {
			text = strings.NewReplacer(secret, "...", url.QueryEscape(secret), "...").Replace(text)
		}
	}
	unsafe := regexp.MustCompile(`(?is)(\n|x-amz-|the canonical string|encoded authorization).*`)
	text = unsafe.ReplaceAllString(strings.TrimSpace(text), "")
	return awsapi.Explain(errors.New(text[:min(len(text), maxQuotation)])).Problem
}

// explainRefusal takes a failed upgrade, which has a response only if the server answered.
func (t tunnel) explainRefusal(response *http.Response, err error) error {
	if response == nil {
		explained := awsapi.Explain(err)
		return &hint.Error{
			Problem: fmt.Sprintf("cannot open a websocket to %s: %s", t.route.origin.Host, t.quote(err.Error())),
			Hint:    explained.Hint,
			Flags:   explained.Flags,
		}
	}
	body, _ := io.ReadAll(response.Body) // The websocket library has kept the start of it in memory.
	status := response.StatusCode
	refusal := &hint.Error{
		Problem: fmt.Sprintf("%s refused a tunnel to %s port %d, with HTTP %d",
			t.route.EndpointID, t.route.Address, t.port, status),
		Hint: "An endpoint takes 20 connections at once, and perhaps only to ports 22 and 3389. " +
			"Check too that no proxy or firewall blocks websockets.",
	}
	if words := t.quote(string(body)); words != "" {
		refusal.Problem += ": " + words
	}
	isForbidden := status == http.StatusForbidden || status == http.StatusUnauthorized
	switch {
	case isForbidden && blamesSignature.Match(body):
		refusal.Hint = "Check your credentials, and this machine's clock."
		refusal.Err = errDenied
	case isForbidden, status == http.StatusBadRequest && blamesPolicy.Match(body):
		refusal.Hint = deniedHint
		refusal.Err = errors.Join(errDenied, errMayBeCapped)
	case status == http.StatusTooManyRequests:
		refusal.Hint = "An endpoint takes 20 connections at once, from all its users. Close some, or try again later."
		refusal.Err = errBusy
	case status >= http.StatusInternalServerError:
		refusal.Hint = t.reachHint()
		refusal.Err = errors.Join(errBusy, errMayBeBooting)
	}
	return refusal
}

func (t tunnel) reachHint() string {
	return fmt.Sprintf("Check that the security groups of the endpoint and the instance allow port %d, "+
		"and that the server listens on %s.", t.port, t.route.Address)
}

// age also goes by the wall clock, which unlike the monotonic one runs while a laptop sleeps.
func (t tunnel) age() time.Duration { return max(time.Since(t.began), time.Since(t.began.Round(0))) }

// traffic is what had passed when a tunnel ended.
type traffic struct{ received, sendFailed bool }

// explainEnd returns io.EOF only for an orderly close that no limit can have caused. AWS does not
// say which code it gives at a limit, so the age counts whatever the code.
func (t tunnel) explainEnd(err error, passed traffic) error {
	reason := t.quote(err.Error())
	closed, isClose := errors.AsType[*websocket.CloseError](err)
	isOrderly := websocket.IsCloseError(err, websocket.CloseNormalClosure, websocket.CloseNoStatusReceived)
	if isClose && closed.Code == websocket.CloseAbnormalClosure {
		reason = "the connection was cut"
	} else if isClose {
		reason = strings.TrimSpace(fmt.Sprintf("the endpoint closed it with code %d %s", closed.Code, t.quote(closed.Text)))
	}
	isClean := isOrderly && !passed.sendFailed && !mentionsFailure(closed.Text)

	switch {
	case t.age() >= t.lifetime-min(lifetimeMargin, t.lifetime/10):
		return t.explainLimit()
	case !passed.received && isClose &&
		(closed.Code == websocket.ClosePolicyViolation || blamesPolicy.MatchString(closed.Text)):
		return &hint.Error{
			Problem: fmt.Sprintf("%s refused a tunnel to %s port %d (%s)", t.route.EndpointID, t.route.Address, t.port, reason),
			Hint:    deniedHint,
			Err:     errors.Join(errDenied, errMayBeCapped),
		}
	case isClean && passed.received:
		return io.EOF
	case !passed.received:
		// A port that cannot be reached may get an orderly close too.
		return &hint.Error{
			Problem: fmt.Sprintf("%s got no answer from %s port %d (%s)", t.route.EndpointID, t.route.Address, t.port, reason),
			Hint:    t.reachHint(),
			Err:     errMayBeBooting,
		}
	}
	return &hint.Error{
		Problem: fmt.Sprintf("the tunnel through %s ended (%s); %v", t.route.EndpointID, reason, datachannel.ErrIncomplete),
		Hint:    "An endpoint's tunnel cannot resume. Connect again, and repeat any transfer that was under way.",
		Err:     datachannel.ErrIncomplete,
	}
}

func (t tunnel) explainLimit() error {
	limit := "an Instance Connect Endpoint's limit of one hour"
	if t.lifetime < maxLifetime {
		limit = fmt.Sprintf("its limit of %.0f s, since IAM's maxTunnelDuration denied a longer one", t.lifetime.Seconds())
	}
	return &hint.Error{
		Problem: fmt.Sprintf("the tunnel reached %s; %v", limit, datachannel.ErrIncomplete),
		Hint:    "Connect again. For longer work use tmux, or the ssm transport.",
		Err:     datachannel.ErrIncomplete,
	}
}

// mentionsFailure matches a close frame's text, since its code does not say.
func mentionsFailure(reason string) bool {
	return regexp.MustCompile(`(?i)duration|expir|limit|exceed|time|idle|unable|error|fail|reset`).MatchString(reason)
}
