package settings

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/netdial"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/bond"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/bonded"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/endpoint"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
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
	Regions   []string // are all searched for a name, unless Region is set
	Suffix    string   // comes before .ssm in host names
	Any       bool
	Verbosity int
	// FixesProfile and FixesRegion say what was stated for this command. An id is not looked for beyond that.
	FixesProfile, FixesRegion bool

	Identity    string
	KeyType     keys.Type
	PublicKey   string
	KeyDelivery keys.Delivery

	Wait     time.Duration
	Start    bool
	Reason   string
	Document string

	Transport transport.Kind
	BondPort  int
	Sessions  int // the most in one bond; 0 leaves it to the kind of target

	FrameSize        int           // 0 leaves the choice to the stream
	ReplyWait        time.Duration // 0 leaves the choice to the command
	ResumeTimeout    time.Duration
	MessagesEndpoint string
	PostQuantum      netdial.PostQuantum
}

// Defaults are the options where nothing is set.
func Defaults() Options {
	return Options{
		KeyType:       keys.Ed25519,
		KeyDelivery:   keys.ByInstanceConnect,
		Transport:     transport.SSM,
		BondPort:      bonded.DefaultPort,
		ResumeTimeout: 10 * time.Minute,
		PostQuantum:   netdial.PostQuantumAuto,
	}
}

var validSuffix = regexp.MustCompile(`^([a-z0-9][a-z0-9-]*)?$`)

// validate checks what the types of the options do not.
func (o Options) validate() error {
	switch {
	case o.FrameSize != 0 && (o.FrameSize < MinFrameSize || o.FrameSize > MaxFrameSize):
		return &hint.Error{
			Problem: fmt.Sprintf("--frame-size %d is out of range", o.FrameSize),
			Hint:    fmt.Sprintf("Give a size from %d to %d.", MinFrameSize, MaxFrameSize),
		}
	case !validSuffix.MatchString(o.Suffix) || target.IsKnownRegionForm(o.Suffix):
		return &hint.Error{
			Problem: fmt.Sprintf("%q cannot be a suffix", o.Suffix),
			Hint:    "Use lower-case letters, digits and hyphens, and not a region's name.",
		}
	case o.Region != "" && !target.IsRegion(o.Region):
		return &hint.Error{Problem: fmt.Sprintf("%q is not a region's name", o.Region), Hint: "Give one such as eu-west-1."}
	case o.BondPort < 1 || o.BondPort > 65535:
		return &hint.Error{Problem: fmt.Sprintf("--bond-port %d is not a port", o.BondPort), Hint: "Give 1 to 65535."}
	case o.Sessions < 0 || o.Sessions > bond.MaxLanes:
		return &hint.Error{
			Problem: fmt.Sprintf("--sessions %d is out of range", o.Sessions),
			Hint:    fmt.Sprintf("A bond has from 1 to %d sessions.", bond.MaxLanes),
		}
	case o.Wait < 0:
		return &hint.Error{Problem: "--wait is negative", Hint: "Give a duration such as 2m."}
	case o.ReplyWait < 0:
		return &hint.Error{Problem: "--reply-wait is negative", Hint: "Give a duration such as 30s."}
	case o.ResumeTimeout <= 0:
		return &hint.Error{Problem: "--resume-timeout is not positive", Hint: "Give a duration such as 10m."}
	}
	return nil
}

// Way returns the transport that --transport chooses. Any sessions that it needs come from the given one.
func (o Options) Way(sessions ssm.Transport) transport.Transport {
	switch o.Transport {
	case transport.Bond:
		return bonded.Transport{Plain: sessions, Port: o.BondPort, Sessions: o.Sessions}
	case transport.Endpoint:
		if sessions.Settings.Reason != "" || sessions.Settings.Document != "" {
			return transport.Func(refuseSessionFlags)
		}
		return EndpointLike(sessions)
	case transport.SSM:
	}
	return sessions
}

func refuseSessionFlags(context.Context, target.Target, int) (transport.Stream, error) {
	return nil, &hint.Error{
		Problem: "an Instance Connect Endpoint records no --reason, and applies no --document",
		Hint:    "Leave those out, or use --transport ssm.",
		Flags:   "transport",
	}
}

// EndpointLike returns an Instance Connect Endpoint transport with the same settings as sessions.
func EndpointLike(sessions ssm.Transport) endpoint.Transport {
	return endpoint.Transport{
		Configs:     sessions.Configs,
		Wait:        sessions.Settings.Wait,
		Start:       sessions.Settings.Start,
		ShowWaiting: sessions.ShowWaiting,
		Logger:      sessions.Settings.Logger,
		State:       sessions.State,
	}
}

// NeedSessions refuses the endpoint for a command that only Session Manager can serve.
func (o Options) NeedSessions(command string) error {
	if o.Transport != transport.Endpoint {
		return nil
	}
	return &hint.Error{
		Problem: command + " needs the SSM agent, and cannot use --transport endpoint",
		Hint:    "Pass --transport ssm, or use `ssm-proxy ssh`, which has shells and -L.",
	}
}

// IdentityFile is the ephemeral key's path, with any ~ unexpanded.
func (o Options) IdentityFile() string {
	if o.Identity != "" {
		return o.Identity
	}
	if o.KeyType == keys.RSA {
		return "~/.ssh/ssm-proxy/id-rsa"
	}
	return "~/.ssh/ssm-proxy/id"
}

// Scope is where a name with no region of its own is looked for.
func (o Options) Scope() target.Scope { return target.Scope{Profile: o.Profile, Region: o.Region} }

// Scopes returns the regions of the current account. There are several only with --regions.
func (o Options) Scopes() []target.Scope { return o.Query("").Scopes() }

// Query asks for a name where the options say, with no other reading.
func (o Options) Query(name string) target.Query {
	query := target.Query{Name: name, Word: name, Scope: o.Scope(), Any: o.Any}
	if o.Region == "" && len(o.Regions) > 0 {
		query.Regions = o.Regions
		query.Scope.Region = o.Regions[0]
	}
	return query
}

// UsesEphemeralKey reports whether connect makes a key for ssh to log in with.
func (o Options) UsesEphemeralKey() bool {
	return o.KeyDelivery != keys.NoDelivery && o.PublicKey == ""
}
