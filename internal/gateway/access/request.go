package access

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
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
	event.Rules = grant.RuleNames
	event.AWSAccount = grant.AWSAccount
	event.Region = grant.Region
	event.Instance = grant.To.ID
	event.InstanceName = grant.To.Tags["Name"]
	event.SSMSession = grant.SessionID
}

func instanceOf(grant *reach.Grant, mode, osUser string) history.Instance {
	if grant == nil {
		return history.Instance{}
	}
	return history.Instance{
		ID: grant.To.ID, Name: grant.To.Tags["Name"], AWSAccount: grant.AWSAccount, Region: grant.Region,
		Mode: mode, OSUser: osUser,
	}
}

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
	return f.Login.reached()
}

// maxAuditedCommand keeps a client from filling the disk, and has room for the commands that Ansible makes.
const maxAuditedCommand = 4096

// A Session is a request for a shell, a command or a subsystem inside a login.
type Session struct {
	Channel
	Login   *Login
	Command string

	// A Recorder sets these.
	recording string // where it is kept, if there is one
	truncated bool   // the recording is full
}

func (s Session) describe(event *audit.Event) {
	s.Channel.describe(event)
	s.Login.describe(event)
	event.Command = s.Command
	if len(s.Command) > maxAuditedCommand {
		event.Command = strings.ToValidUTF8(s.Command[:maxAuditedCommand], "")
		event.CommandBytes = len(s.Command)
		event.CommandSHA256 = fmt.Sprintf("%x", sha256.Sum256([]byte(s.Command)))
	}
	event.Recording = s.recording
	event.Truncated = s.truncated
}

func (s Session) reached() history.Instance { return s.Login.reached() }
