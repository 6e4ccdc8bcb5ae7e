package access

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/filewatch"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// A Request is something that a client has asked for. Audit events and the history are both made from requests.
type Request interface {
	describe(*audit.Event)
	// reached returns the instance that a rule has allowed. Its ID is empty if there is none yet.
	reached() history.Instance
}

// A Channel is one stream of a connection. Its zero value stands for the connection itself.
type Channel struct {
	Number int    // counts from 1 in each connection; 0 for a request that opens none
	Kind   string // as SSH names it, or the name of one of the gateway's own commands
}

func (c Channel) describe(event *audit.Event) {
	event.Channel = c.Number
	event.Type = c.Kind
}

func (Channel) reached() history.Instance { return history.Instance{} }

// The modes in which an instance is reached.
const (
	modeLogin  = "login"
	modeTunnel = "tunnel"
)

func describeGrant(event *audit.Event, grant *reach.Grant) {
	if grant == nil {
		return
	}
	event.Rules, event.Request = grant.RuleNames, grant.Request
	event.AWSAccount = grant.AWSAccount
	event.Region = grant.Region
	event.Instance = grant.To.ID
	event.InstanceName = grant.To.Tags["Name"]
	event.SSMSession = grant.SessionID
}

func instanceOf(grant *reach.Grant, mode, osUser, asked string) history.Instance {
	if grant == nil {
		return history.Instance{}
	}
	return history.Instance{
		ID: grant.To.ID, Name: grant.To.Tags["Name"], AWSAccount: grant.AWSAccount, Region: grant.Region,
		Mode: mode, OSUser: osUser, Account: grant.Account, Target: clip(asked), Request: grant.Request,
	}
}

// clip bounds a name that a client chose.
func clip(name string) string { return fmt.Sprintf("%.256s", name) }

// An Address is a host and port, or else a Unix socket.
type Address struct {
	Host   string
	Port   int
	Socket string
}

func (a Address) String() string {
	if a.Socket != "" {
		return "a Unix socket"
	}
	return fmt.Sprintf("port %d", a.Port)
}

// A Forward is a request for forwarding inside a login, in either direction.
type Forward struct {
	Channel
	Login   *Login   // nil until the gateway has logged in
	Address *Address // nil for an agent or X11
}

func (f Forward) describe(event *audit.Event) {
	f.Channel.describe(event)
	if f.Login != nil {
		f.Login.describe(event)
	}
	if f.Address != nil {
		event.Host = f.Address.Host
		event.Port = f.Address.Port
		event.Socket = f.Address.Socket
	}
}

func (f Forward) reached() history.Instance {
	if f.Login == nil {
		return history.Instance{}
	}
	instance := f.Login.reached()
	// The other kinds lead to the client.
	if f.Address != nil && strings.HasPrefix(f.Kind, "direct-") {
		instance.Host, instance.Port, instance.Socket = clip(f.Address.Host), f.Address.Port, clip(f.Address.Socket)
	}
	return instance
}

const (
	// maxCommand is the most that Linux passes to a shell, so no longer command could run there.
	maxCommand = 128 << 10
	// maxRepeatedCommand is how much of a command is repeated in the events that follow its channel's.
	maxRepeatedCommand = 4096
)

// A Session is a request for a shell, a command or a subsystem inside a login.
type Session struct {
	Channel
	Login       *Login
	Command     string
	HasTerminal bool

	// A Recorder sets these.
	recordingID                  string
	recording                    string // where it is kept, if there is one
	truncated                    bool   // the recording is full
	recordingDigest, inputDigest string
}

// transfer returns the program that the session copies files with, if that is all that it does.
func (s Session) transfer() string {
	// sshd starts every command through the user's shell, so with a terminal it could be anything.
	if s.HasTerminal {
		return ""
	}
	return filewatch.Transfer(s.Command, s.Kind == "subsystem")
}

func (s Session) describe(event *audit.Event) {
	s.Channel.describe(event)
	s.Login.describe(event)
	event.Command = safetext.UTF8(s.Command)
	if len(s.Command) > maxRepeatedCommand && event.Kind != audit.Channel {
		event.Command = strings.ToValidUTF8(s.Command[:maxRepeatedCommand], "")
		event.CommandBytes = len(s.Command)
		event.CommandSHA256 = fmt.Sprintf("%x", sha256.Sum256([]byte(s.Command)))
	}
	if event.Kind != audit.File {
		event.Transfer = s.transfer()
	}
	event.Recording = s.recording
	event.Truncated = s.truncated
	event.RecordingSHA256, event.InputSHA256 = s.recordingDigest, s.inputDigest
}

// bytesPerEvent is how much of a command counts as one file event, against the rate at which a user may fill the log.
const bytesPerEvent = 512

// AdmitCommand denies a command that the audit log could not hold whole.
func (c *Connection) AdmitCommand(s Session) error {
	if len(s.Command) > maxCommand {
		return c.Deny(s, fmt.Sprintf("the command is over %d KiB, which is more than the audit log takes", maxCommand>>10))
	}
	if len(s.Command) <= maxRepeatedCommand {
		return nil
	}
	return c.manager.Limits.FileEvents(c.User).WaitN(c.ctx, len(s.Command)/bytesPerEvent)
}

// OpenSession is OpenChannel, and also keeps the command in the history.
func (c *Connection) OpenSession(s Session) error {
	if s.HasTerminal {
		c.warnAgain()
	}
	if s.Command != "" && s.Kind != "subsystem" {
		c.record.Did(history.Action{Instance: s.reached(), Recording: s.recordingID, Command: safetext.UTF8(s.Command)})
	}
	return c.OpenChannel(s)
}

// An OwnCommand is a request for one of the gateway's own commands, or for a page of the console.
type OwnCommand struct {
	Channel
	Command string
}

func (o OwnCommand) describe(event *audit.Event) {
	o.Channel.describe(event)
	event.Command = safetext.UTF8(o.Command)
}

// AuditReading writes that the user is about to read a recording, or to search for text.
func (c *Connection) AuditReading(about Channel, reading history.Order) error {
	event := c.event(reading.Kind, about)
	event.By, event.Recording, event.Text = c.User, reading.Recording, reading.Text
	c.write(event)
	return c.Cause()
}

func (s Session) reached() history.Instance { return s.Login.reached() }
