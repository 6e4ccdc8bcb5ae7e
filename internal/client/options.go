package client

import (
	"fmt"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/openssh"
	"github.com/ssm-proxy/ssm-proxy/proxy"
	"github.com/ssm-proxy/ssm-proxy/sshkeys"
)

// KeyDelivery is how a key gets to the instance.
type KeyDelivery string

// The ways to deliver a key.
const (
	DeliverByInstanceConnect KeyDelivery = "instance-connect"
	DeliverNothing           KeyDelivery = "none"
)

// The bounds of Options.FrameSize.
const (
	MinFrameSize = 1024
	MaxFrameSize = 16384
)

// Options are the settings that all commands share.
type Options struct {
	Profile   string
	Region    string
	Verbosity int

	Identity    string
	KeyType     sshkeys.KeyType
	PublicKey   string
	KeyDelivery KeyDelivery

	Wait     time.Duration
	Start    bool
	Reason   string
	Document string

	FrameSize        int
	ResumeTimeout    time.Duration
	MessagesEndpoint string
	PostQuantum      awsconfig.PostQuantum
}

// Defaults are the options where nothing is set.
func Defaults() Options {
	return Options{
		KeyType:       sshkeys.Ed25519,
		KeyDelivery:   DeliverByInstanceConnect,
		FrameSize:     MaxFrameSize,
		ResumeTimeout: 10 * time.Minute,
		PostQuantum:   awsconfig.PostQuantumAuto,
	}
}

// Validate checks the ranges of the numbers.
func (o Options) Validate() error {
	switch {
	case o.FrameSize < MinFrameSize || o.FrameSize > MaxFrameSize:
		return &proxy.Error{
			Problem: fmt.Sprintf("--frame-size %d is out of range", o.FrameSize),
			Hint:    fmt.Sprintf("Give a size from %d to %d.", MinFrameSize, MaxFrameSize),
		}
	case o.Wait < 0:
		return &proxy.Error{Problem: "--wait is negative", Hint: "Give a duration such as 2m."}
	case o.ResumeTimeout <= 0:
		return &proxy.Error{Problem: "--resume-timeout is not positive", Hint: "Give a duration such as 10m."}
	}
	return nil
}

// IdentityFile is the ephemeral key's path, with any ~ unexpanded.
func (o Options) IdentityFile() string {
	if o.Identity != "" {
		return o.Identity
	}
	return openssh.DefaultIdentity(o.KeyType)
}
