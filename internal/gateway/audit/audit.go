// Package audit writes and checks the gateway's audit log, a line of JSON for each event.
//
// The lines of one replica form a chain: each has the digest of the one before. Every few seconds a signed line
// vouches for all before it, and a copy of that checkpoint in the store shows whether the log has lost its end.
package audit

import (
	"time"
)

// Kind is what happened.
type Kind string

// The kinds of event.
const (
	Login   Kind = "login"   // a client has authenticated
	SignIn  Kind = "signin"  // a provider has said whose a key is
	Console Kind = "console" // a browser has signed in or out
	Denial  Kind = "denial"  // a key, a route, a request or a limit said no
	Failure Kind = "failure" // what was allowed could not be done
	Channel Kind = "channel" // a command, shell, forward or tunnel is starting
	File    Kind = "file"    // sftp or scp has done something to a file, or tried to
	Close   Kind = "close"   // a channel has ended, or with no channel, the connection

	// These are a request for access, and the decisions about one.
	Request Kind = "request"
	Approve Kind = "approve"
	Deny    Kind = "deny"
	Revoke  Kind = "revoke"

	Start      Kind = "start"      // the replica has started
	Stop       Kind = "stop"       // it has stopped in good order
	Checkpoint Kind = "checkpoint" // it vouches for the lines so far
	Config     Kind = "config"     // a configuration has taken effect
	Pin        Kind = "pin"        // an instance's host key has been pinned
	Expire     Kind = "expire"     // a recording is being deleted for its age

	// These are what operators and auditors do.
	Disconnect Kind = "disconnect"
	End        Kind = "end" // of one connection
	Forget     Kind = "forget"
	Migrate    Kind = "migrate"
	Read       Kind = "read"  // of a recording
	Watch      Kind = "watch" // of a running session, whose user is told
	Search     Kind = "search"
)

func (k Kind) isSigned() bool { return k == Start || k == Stop || k == Checkpoint }

// Event is one line. Programs depend on these names.
type Event struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Kind    Kind      `json:"event"`

	// These place the line in its chain. Previous is the SHA-256 of the line before, without its newline.
	Chain    string `json:"chain,omitempty"`
	Sequence int64  `json:"sequence,omitempty"`
	Previous string `json:"previous,omitempty"`

	Connection    string `json:"connection"`
	Source        string `json:"source"`
	User          string `json:"user,omitempty"`
	Key           string `json:"key,omitempty"`
	CertificateID string `json:"certificate_id,omitempty"`
	Serial        uint64 `json:"certificate_serial,omitempty"`
	Route         string `json:"route,omitempty"`
	Browser       bool   `json:"browser,omitempty"` // the user came through the console

	// These are what a provider or a CA said of the user.
	Subject string            `json:"subject,omitempty"`
	Groups  []string          `json:"groups,omitempty"`
	Expires time.Time         `json:"expires,omitzero"`
	Claims  map[string]string `json:"claims,omitempty"` // that name a job

	// Request is the id of a request for access. If several approvals allow something, commas join theirs.
	Request   string `json:"request,omitempty"`
	Requester string `json:"requester,omitempty"`

	Channel      int      `json:"channel,omitempty"`
	Mode         string   `json:"mode,omitempty"`
	Type         string   `json:"type,omitempty"`
	Target       string   `json:"target,omitempty"`
	Rules        []string `json:"rules,omitempty"`
	AWSAccount   string   `json:"aws_account,omitempty"`
	Region       string   `json:"region,omitempty"`
	Instance     string   `json:"instance,omitempty"`
	InstanceName string   `json:"instance_name,omitempty"`
	Host         string   `json:"host,omitempty"`
	Port         int      `json:"port,omitempty"`
	Socket       string   `json:"socket,omitempty"`
	OSUser       string   `json:"os_user,omitempty"`
	SSMSession   string   `json:"ssm_session,omitempty"`
	InstanceKey  string   `json:"instance_key,omitempty"`
	Command      string   `json:"command,omitempty"`
	// These two describe the whole command where an event has only its start. The channel's event has it all.
	CommandBytes  int    `json:"command_bytes,omitempty"`
	CommandSHA256 string `json:"command_sha256,omitempty"`
	Recording     string `json:"recording,omitempty"`
	Truncated     bool   `json:"recording_truncated,omitempty"`

	RecordingSHA256 string `json:"recording_sha256,omitempty"`
	InputSHA256     string `json:"input_sha256,omitempty"`
	Transfer        string `json:"transfer,omitempty"` // the program whose data is left out of recordings

	Replica     string    `json:"replica,omitempty"`
	Origin      string    `json:"origin,omitempty"` // of the store
	Digest      string    `json:"digest,omitempty"` // of a configuration
	By          string    `json:"by,omitempty"`
	Order       string    `json:"order,omitempty"`
	Given       time.Time `json:"given,omitzero"` // when the order was
	Text        string    `json:"text,omitempty"`
	Connections *int      `json:"connections,omitempty"`

	Operation string `json:"operation,omitempty"`
	Path      string `json:"path,omitempty"`
	NewPath   string `json:"new_path,omitempty"`
	Result    string `json:"result,omitempty"`

	ExitStatus *uint32 `json:"exit_status,omitempty"`
	ExitSignal string  `json:"exit_signal,omitempty"`
	BytesIn    *int64  `json:"bytes_in,omitempty"`
	BytesOut   *int64  `json:"bytes_out,omitempty"`
	Seconds    float64 `json:"seconds,omitempty"`
	Reason     string  `json:"reason,omitempty"`
}

const formatVersion = 1

// These keep a client from filling the disk with text of its own choosing.
const (
	maxNameLength   = 512
	maxReasonLength = 4 * maxNameLength
)

func (e *Event) truncate() {
	names := []*string{
		&e.Route, &e.Type, &e.Target, &e.Host, &e.Socket, &e.OSUser, &e.CertificateID, &e.ExitSignal, &e.By,
	}
	for _, name := range names {
		truncate(name, maxNameLength)
	}
	truncate(&e.Reason, maxReasonLength)
	truncate(&e.Text, maxReasonLength)
}

func truncate(text *string, length int) {
	if len(*text) > length {
		*text = (*text)[:length]
	}
}
