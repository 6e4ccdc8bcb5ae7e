package gateway

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
)

// auditLog is the file that all connections write to.
type auditLog struct {
	file    *audit.Log
	ledger  *history.Publisher
	metrics *metrics
	logger  *zap.Logger

	filePaces filePaces
}

var errCannotAudit = errors.New("the gateway cannot write its audit log")

func (l *auditLog) write(event audit.Event) error {
	l.metrics.events.WithLabelValues(string(event.Kind)).Inc()
	l.ledger.Observe(event)
	if err := l.file.Write(event); err != nil {
		l.metrics.writeErrors.WithLabelValues("audit").Inc()
		l.logger.Error("cannot write the audit log", zap.Error(err), zap.String("connection", event.Connection))
		return errCannotAudit
	}
	return nil
}

// auditor makes one connection's audit events. It fails closed: if an event cannot be
// written, it ends the connection.
type auditor struct {
	client *client
	life   *lifetime
	log    *auditLog
	limits *limits

	// declined has the messages that decline has written.
	declined sync.Map
}

func (a *auditor) event(kind audit.Kind, about request) audit.Event {
	event := audit.Event{Kind: kind}
	a.client.describe(&event)
	about.describe(&event)
	return event
}

func (a *auditor) write(event audit.Event) {
	if err := a.log.write(event); err != nil {
		a.life.end(err)
	}
}

func (a *auditor) openConnection() {
	event := a.event(audit.Login, wholeConnection{})
	identity := a.client.identity
	event.Groups = identity.Groups
	if identity.SignIn != nil {
		event.Subject = identity.SignIn.Subject
		event.Expires = identity.SignIn.Until
	}
	a.write(event)
}

func (a *auditor) closeConnection(about request, lasted time.Duration) {
	event := a.event(audit.Close, about)
	event.Seconds = lasted.Seconds()
	event.Reason = a.life.cause().Error()
	a.write(event)
}

// openChannel must succeed before a request goes ahead. It also fails on a connection that
// has ended, so that nothing more starts there.
func (a *auditor) openChannel(about request) error {
	a.write(a.event(audit.Channel, about))
	return a.life.cause()
}

// An outcome is how a channel ended.
type outcome struct {
	usage usage
	exit  exit
	err   error
}

func (a *auditor) closeChannel(about request, outcome outcome) {
	event := a.event(audit.Close, about)
	event.BytesIn = &outcome.usage.bytesIn
	event.BytesOut = &outcome.usage.bytesOut
	event.Seconds = outcome.usage.lasted.Seconds()
	event.ExitStatus = outcome.exit.status
	event.ExitSignal = outcome.exit.signal
	cause := a.life.cause()
	switch {
	case cause != nil && !errors.Is(cause, errClientLeft):
		// Any failure, or any exit at the end of the input, followed from the end of the connection.
		event.Reason = cause.Error()
	case outcome.err != nil:
		event.Reason = awsapi.Explain(outcome.err).Problem
	}
	a.write(event)
}

// A denial is the error for a request that a rule or a limit refuses.
type denial struct {
	message string // for the client

	// These are for the audit log alone, and may be empty.
	detail   string
	instance string
}

func (d denial) Error() string { return "denied: " + d.message }

func isDenial(err error) bool {
	_, denied := errors.AsType[denial](err)
	return denied
}

var errTooManyDenials = errors.New("too many denials")

// deny audits a refusal, and returns it as an error for the client.
func (a *auditor) deny(about request, message string) error {
	return a.denyWith(about, denial{message: message})
}

// decline audits the refusal of something that a client asks for with every session, and does
// without. That is written once for each connection, and does not count as a denial against the user.
func (a *auditor) decline(about request, message string) {
	_, repeated := a.declined.LoadOrStore(message, true)
	if !repeated && !a.life.ended() {
		a.write(a.denialEvent(about, denial{message: message}))
	}
}

func (a *auditor) denyWith(about request, denied denial) error {
	if !a.life.ended() {
		a.write(a.denialEvent(about, denied))
	}
	// Without this limit, a user could fill the audit log's disk.
	if !a.limits.allowDenial(a.client.identity.User) {
		a.life.end(errTooManyDenials)
	}
	return denied
}

func (a *auditor) denialEvent(about request, denied denial) audit.Event {
	event := a.event(audit.Denial, about)
	// A command may be long, and is already in its channel's event.
	event.Command = ""
	event.Reason = denied.message
	if denied.detail != "" {
		event.Reason += ": " + denied.detail
	}
	if denied.instance != "" {
		event.Instance = denied.instance
	}
	return event
}

// failLookup audits a failure that comes before any rule has allowed an instance. The
// error for the client leaves AWS's words out, because they might reveal an instance.
func (a *auditor) failLookup(about request, summary string, err error) error {
	if !a.life.ended() {
		a.writeFailure(about, summary+": "+awsapi.Explain(err).Problem)
	}
	return a.referToLog(summary)
}

// fail audits the failure of a request that was allowed, and returns an error for the client.
// It writes even if the client has left, because by then a key may have been pushed.
func (a *auditor) fail(about request, summary string, err error) error {
	explained := awsapi.Explain(err)
	reason := summary + ": " + explained.Problem
	a.writeFailure(about, reason)
	if awsapi.IsDenied(explained) {
		// AWS's words would show the gateway's own role.
		return a.referToLog(summary)
	}
	return a.referToLog(reason)
}

func (a *auditor) writeFailure(about request, reason string) {
	event := a.event(audit.Failure, about)
	event.Reason = reason
	a.write(event)
}

func (a *auditor) referToLog(message string) error {
	return fmt.Errorf("%s (the audit log has this as connection %s)", message, a.client.connectionID)
}
