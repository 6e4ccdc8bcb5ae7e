package access

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/pins"
)

var errCannotAudit = errors.New("the gateway cannot write its audit log")

// WriteAudit writes and counts an event. Its error may be shown to a client.
func (m *Manager) WriteAudit(event audit.Event) error {
	m.Metrics.Events.WithLabelValues(string(event.Kind)).Inc()
	if err := m.Audit.Write(event); err != nil {
		m.Metrics.WriteErrors.WithLabelValues("audit").Inc()
		m.Logger.Error("cannot write the audit log", zap.Error(err), zap.String("connection", event.Connection))
		return errCannotAudit
	}
	return nil
}

func (c *Connection) event(kind audit.Kind, about Request) audit.Event {
	event := c.Event(kind, c.ID)
	about.describe(&event)
	return event
}

// write fails closed: if the event cannot be written, it ends the connection.
func (c *Connection) write(event audit.Event) {
	if err := c.manager.WriteAudit(event); err != nil {
		c.End(err)
	}
}

func (c *Connection) auditLogin() {
	c.record = c.manager.History.Open(history.Summary{
		Connection: c.ID, User: c.User, Key: c.Fingerprint(), Source: c.Source, Route: c.Route, Browser: c.InBrowser,
	})
	event := c.Event(audit.Login, c.ID)
	event.Groups = c.Groups
	if c.SignIn != nil {
		event.Subject = c.SignIn.Subject
		event.Expires = c.SignIn.Until
		event.Claims = c.SignIn.Claims
	}
	c.write(event)
}

// auditClose names any login, even if no channel ever started in it.
func (c *Connection) auditClose(login *Login) {
	event := c.Event(audit.Close, c.ID)
	if login != nil {
		login.describe(&event)
		c.record.Reached(login.reached())
	}
	reason := c.Cause().Error()
	c.record.Close(reason)
	event.Seconds = time.Since(c.began).Seconds()
	event.Reason = reason
	c.write(event)
}

// OpenChannel audits a request, and must succeed before it goes ahead. It also fails on a connection that
// has ended, so that nothing more starts there.
func (c *Connection) OpenChannel(about Request) error {
	c.record.OpenedChannel()
	c.record.Reached(about.reached())
	c.write(c.event(audit.Channel, about))
	return c.Cause()
}

// An Outcome is how a channel ended.
type Outcome struct {
	BytesIn, BytesOut int64
	Lasted            time.Duration
	ExitStatus        *uint32 // nil if there was none
	ExitSignal        string
	Err               error
}

// CloseChannel audits the end of what OpenChannel began.
func (c *Connection) CloseChannel(about Request, outcome Outcome) {
	c.record.Carried(outcome.BytesIn, outcome.BytesOut)
	event := c.event(audit.Close, about)
	event.BytesIn = &outcome.BytesIn
	event.BytesOut = &outcome.BytesOut
	event.Seconds = outcome.Lasted.Seconds()
	event.ExitStatus = outcome.ExitStatus
	event.ExitSignal = outcome.ExitSignal
	cause := c.Cause()
	switch {
	case cause != nil && !errors.Is(cause, ErrClientLeft):
		// The end of the connection is the real cause of any error or exit here.
		event.Reason = cause.Error()
	case outcome.Err != nil:
		event.Reason = awsapi.Explain(outcome.Err).Problem
	}
	c.write(event)
}

// A denial is the error for a request that a rule or a limit refuses.
type denial struct {
	message  string   // for the client
	remedies []string // what the user could do about it

	// These are for the audit log alone, and may be empty.
	detail   string
	instance string
}

func (d denial) Error() string { return "denied: " + d.message }

// IsDenial reports whether a rule or a limit refused a request, as opposed to a failure.
func IsDenial(err error) bool {
	_, denied := errors.AsType[denial](err)
	return denied
}

// Remedies returns a line for each step that would get a user past a denial. Each ends in a command.
func Remedies(err error) []string {
	denied, _ := errors.AsType[denial](err)
	return denied.remedies
}

var errTooManyDenials = errors.New("too many denials")

// Deny audits a refusal, and returns it as an error for the client.
func (c *Connection) Deny(about Request, message string) error {
	return c.denyWith(about, denial{message: message})
}

// Decline audits the refusal of something that a client asks for with every session, and does
// without. That is written once for each connection, and does not count as a denial against the user.
func (c *Connection) Decline(about Request, message string) {
	_, repeated := c.declined.LoadOrStore(message, true)
	if !repeated {
		c.writeDenial(about, denial{message: message})
	}
}

func (c *Connection) denyWith(about Request, denied denial) error {
	c.writeDenial(about, denied)
	// Without this limit, a user could fill the audit log's disk.
	if !c.manager.Limits.AllowDenial(c.User) {
		c.End(errTooManyDenials)
	}
	return denied
}

func (c *Connection) writeDenial(about Request, denied denial) {
	if c.Ended() {
		return
	}
	c.record.Denied()
	event := c.event(audit.Denial, about)
	// A command may be long, and is already in its channel's event.
	event.Command, event.Transfer = "", ""
	event.Reason = denied.message
	if denied.detail != "" {
		event.Reason += ": " + denied.detail
	}
	event.Instance = cmp.Or(denied.instance, event.Instance)
	c.write(event)
}

// FailQuietly audits a failure whose cause the client may not see, such as one that comes before any rule has allowed
// an instance. AWS's message might reveal that instance.
func (c *Connection) FailQuietly(about Request, summary string, err error) error {
	if !c.Ended() {
		c.writeFailure(about, summary+": "+awsapi.Explain(err).Problem)
	}
	return c.referToLog(summary)
}

// Fail audits the failure of a request that was allowed, and returns an error for the client.
// It writes even if the client has left, because by then a key may have been pushed.
func (c *Connection) Fail(about Request, summary string, err error) error {
	explained := awsapi.Explain(err)
	reason := summary + ": " + explained.Problem
	c.writeFailure(about, reason)
	if errors.As(err, new(pins.StoreError)) {
		return c.referToLog(summary + ": cannot check its host key")
	}
	if awsapi.IsDenied(explained) {
		// AWS's message would show the gateway's own role.
		return c.referToLog(summary)
	}
	return c.referToLog(reason)
}

func (c *Connection) writeFailure(about Request, reason string) {
	c.record.Failed()
	event := c.event(audit.Failure, about)
	event.Reason = reason
	c.write(event)
}

func (c *Connection) referToLog(message string) error {
	return fmt.Errorf("%s (the audit log has this as connection %s)", message, c.ID)
}
