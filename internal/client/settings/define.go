package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/netdial"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
)

// NewFlagSet returns the global flags, for a parser to fill in and for [Given] to read.
func NewFlagSet() *pflag.FlagSet { return flagSetOf(new(Defaults())) }

func flagSetOf(o *Options) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.StringVar(&o.Profile, "profile", o.Profile, "AWS `profile`")
	flags.StringVar(&o.Region, "region", o.Region, "AWS `region`")
	flags.Var(regionList{&o.Regions}, "regions", "look for names in all these regions, unless --region is given")
	flags.BoolVar(&o.Any, "any", o.Any, "of several matches, take one whose agent is online")
	flags.StringVar(&o.Suffix, "suffix", o.Suffix, "`name` that comes before .ssm in this account's host names")
	flags.CountVarP(&o.Verbosity, "verbose", "v", "say what happens; twice for more")

	flags.StringVar(&o.Identity, "identity", o.Identity,
		"`file` for the ephemeral key (default ~/.ssh/ssm-proxy/id, or id-rsa)")
	flags.Var(OneOf(&o.KeyType, keys.Ed25519, keys.RSA), "key-type", "type of the ephemeral key")
	flags.StringVar(&o.PublicKey, "public-key", o.PublicKey, "push the key in this `file`, not an ephemeral one")
	flags.Var(OneOf(&o.KeyDelivery, keys.ByInstanceConnect, keys.ByRunCommand, keys.Auto, keys.NoDelivery),
		"key-delivery", "how the key gets to the instance")

	flags.DurationVar(&o.Wait, "wait", o.Wait, "how long to wait for a target that is booting")
	flags.BoolVar(&o.Start, "start", o.Start, "start a stopped instance, and wait for it (5m unless --wait is given)")
	flags.StringVar(&o.Reason, "reason", o.Reason, "`text` that AWS records with the session")
	flags.StringVar(&o.Document, "document", o.Document, "`name` of a session document to use instead of AWS's")

	flags.Var(OneOf(&o.Transport, transport.SSM, transport.Bond, transport.Endpoint), "transport",
		"the way to sshd; bond is faster, where the instance runs ssm-bondd, and endpoint needs no agent")
	flags.IntVar(&o.BondPort, "bond-port", o.BondPort, "the `port` on which ssm-bondd listens")
	flags.IntVar(&o.Sessions, "sessions", o.Sessions, "the most sessions in a bond (default 24, or 1 for mi- nodes)")

	flags.IntVar(&o.FrameSize, "frame-size", o.FrameSize,
		"largest upload frame in `bytes` (default 24384 for SSH, and 1024 for anything else)")
	flags.DurationVar(&o.ReplyWait, "reply-wait", o.ReplyWait,
		"how long a reply may pause once the request has ended, since a session has no half-close")
	flags.DurationVar(&o.ResumeTimeout, "resume-timeout", o.ResumeTimeout, "how long to try to restore a lost connection")
	flags.StringVar(&o.MessagesEndpoint, "messages-endpoint", o.MessagesEndpoint,
		"`host` of an ssmmessages VPC endpoint without private DNS")
	flags.Var(OneOf(&o.PostQuantum, netdial.PostQuantumAuto, netdial.PostQuantumOn, netdial.PostQuantumOff),
		"post-quantum", "offer post-quantum TLS; auto falls back if a firewall drops it")
	return flags
}

// regionList is a flag whose value, unlike that of pflag's lists, can be read back as it is printed.
type regionList struct{ regions *[]string }

func (l regionList) String() string { return strings.Join(*l.regions, ",") }

func (regionList) Type() string { return "A,B" }

func (l regionList) Set(text string) error {
	var regions []string
	for region := range strings.SplitSeq(text, ",") {
		region = strings.TrimSpace(region)
		if !target.IsRegion(region) {
			return fmt.Errorf("%q is not a region's name, such as eu-west-1", region)
		}
		if !slices.Contains(regions, region) {
			regions = append(regions, region)
		}
	}
	*l.regions = regions
	return nil
}

// choice is a flag with a fixed set of values.
type choice[T ~string] struct {
	value   *T
	allowed []T
}

// OneOf returns a flag that takes only the allowed values.
func OneOf[T ~string](value *T, allowed ...T) pflag.Value { return choice[T]{value, allowed} }

func (c choice[T]) String() string { return string(*c.value) }

func (c choice[T]) Type() string {
	var names []string
	for _, name := range c.allowed {
		names = append(names, string(name))
	}
	return strings.Join(names, "|")
}

func (c choice[T]) Set(text string) error {
	if !slices.Contains(c.allowed, T(text)) {
		return fmt.Errorf("it must be one of %s", c.Type())
	}
	*c.value = T(text)
	return nil
}
