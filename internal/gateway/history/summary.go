// Package history keeps, in the store that replicas share, who is connected, who has been, and
// who is to be disconnected. The audit log remains the full record.
package history

import "time"

const formatVersion = 1

// A Summary is one connection. Programs depend on these names.
type Summary struct {
	Connection string `json:"connection"`
	Replica    string `json:"replica"`
	User       string `json:"user"`
	Key        string `json:"key"`
	Source     string `json:"source"`
	Route      string `json:"route"`

	Started time.Time `json:"started"`
	// Ended is zero while the connection is open.
	Ended  time.Time `json:"ended,omitzero"`
	Reason string    `json:"reason,omitempty"`

	Instances []Instance `json:"instances"`
	// Recordings are the ids that `ssm-gatewayd recording` takes.
	Recordings []string `json:"recordings"`
	// Truncated says that one of those two lists reached its cap.
	Truncated bool `json:"truncated,omitempty"`

	Channels int `json:"channels"`
	Denials  int `json:"denials"`
	Failures int `json:"failures"`
	// The bytes are those of the channels that have closed.
	BytesIn  int64 `json:"bytes_in"`
	BytesOut int64 `json:"bytes_out"`
}

// An Instance is one that a connection reached, as it was named then.
type Instance struct {
	ID         string `json:"id"`
	Name       string `json:"name"`
	AWSAccount string `json:"aws_account"`
	Region     string `json:"region"`
	Mode       string `json:"mode"`
	OSUser     string `json:"os_user"`
}
