package sshconn

import (
	"slices"
	"strings"
)

// Software is the version string that a client sent.
type Software string

// isOneOf reports whether the name of the client's software starts with any of names.
func (s Software) isOneOf(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(string(s), "SSH-2.0-"+name) })
}

// IsOpenSSH reports whether the client takes OpenSSH's own requests.
func (s Software) IsOpenSSH() bool { return s.isOneOf("OpenSSH") }

// PrintsBanners is true of the clients that put a banner on stderr themselves. A library keeps it
// apart, and its callers often take anything on stderr for a failure.
func (s Software) PrintsBanners() bool { return s.isOneOf("OpenSSH", "PuTTY", "dropbear") }

// OutlastsEndOfOutput is true of the clients that keep a channel open once both directions have ended.
// The others close it, and the SSH library then drops any exit status, which PuTTY and Dropbear
// take for a success. So for them, the end of output waits for the exit.
func (s Software) OutlastsEndOfOutput() bool { return s.isOneOf("Go", "paramiko") }
