// Package audit writes the gateway's audit log, a line of JSON for each event.
package audit

import (
	"encoding/json"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// Kind is what happened.
type Kind string

// The kinds of event.
const (
	Login   Kind = "login"   // a client has authenticated
	Denial  Kind = "denial"  // a key, a route, a request or a limit said no
	Failure Kind = "failure" // what was allowed could not be done
	Channel Kind = "channel" // a command, shell, forward or tunnel is starting
	Close   Kind = "close"   // a channel has ended, or with no channel, the connection
)

// Event is one line. Programs depend on these names.
type Event struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Kind    Kind      `json:"event"`

	Connection    string `json:"connection"`
	Source        string `json:"source"`
	User          string `json:"user,omitempty"`
	Key           string `json:"key,omitempty"`
	CertificateID string `json:"certificate_id,omitempty"`
	Serial        uint64 `json:"certificate_serial,omitempty"`
	Route         string `json:"route,omitempty"`

	Channel     int      `json:"channel,omitempty"`
	Mode        string   `json:"mode,omitempty"`
	Type        string   `json:"type,omitempty"`
	Target      string   `json:"target,omitempty"`
	Rules       []string `json:"rules,omitempty"`
	AWSAccount  string   `json:"aws_account,omitempty"`
	Region      string   `json:"region,omitempty"`
	Instance    string   `json:"instance,omitempty"`
	Host        string   `json:"host,omitempty"`
	Port        int      `json:"port,omitempty"`
	OSUser      string   `json:"os_user,omitempty"`
	SSMSession  string   `json:"ssm_session,omitempty"`
	InstanceKey string   `json:"instance_key,omitempty"`
	Command     string   `json:"command,omitempty"`
	Recording   string   `json:"recording,omitempty"`

	ExitStatus *uint32 `json:"exit_status,omitempty"`
	ExitSignal string  `json:"exit_signal,omitempty"`
	BytesIn    *int64  `json:"bytes_in,omitempty"`
	BytesOut   *int64  `json:"bytes_out,omitempty"`
	Seconds    float64 `json:"seconds,omitempty"`
	Reason     string  `json:"reason,omitempty"`
}

// maxNameLength keeps a client from filling the disk with names.
const maxNameLength = 512

// Log is an audit log. It is safe for concurrent use.
type Log struct {
	path string

	mu   sync.Mutex
	file *os.File
	torn bool // the last write stopped in mid-line
}

// Open opens a file for appending. "-" is stdout.
func Open(path string) (*Log, error) {
	l := &Log{path: path}
	if path == "-" {
		l.file = os.Stdout
	}
	return l, l.Reopen()
}

// Reopen follows a file that has been rotated.
func (l *Log) Reopen() error {
	if l.path == "-" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(l.path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file != nil {
		_ = l.file.Close()
	}
	l.file = file
	return nil
}

// Write appends an event. Whatever it describes must not go ahead if this fails.
func (l *Log) Write(event Event) error {
	event.Version, event.Time = 1, time.Now().UTC()
	for _, name := range []*string{&event.Route, &event.Type, &event.Target, &event.Host, &event.OSUser, &event.CertificateID, &event.ExitSignal} {
		*name = (*name)[:min(len(*name), maxNameLength)]
	}
	event.Reason = event.Reason[:min(len(event.Reason), 4*maxNameLength)]
	line, err := json.Marshal(event)
	if err != nil {
		return err
	}
	line = append(line, '\n')

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.torn {
		line = append([]byte{'\n'}, line...)
	}
	n, err := l.file.Write(line)
	if n > 0 {
		l.torn = line[n-1] != '\n'
	}
	return err
}

// Close closes the file.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.path == "-" {
		return nil
	}
	_ = l.file.Sync() // not every kind of file can
	return l.file.Close()
}
