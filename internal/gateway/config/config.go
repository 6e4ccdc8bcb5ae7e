// Package config reads the gateway's configuration file, reports its faults by line, and describes it in words.
package config

import (
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
)

// Config is the configuration file. It is not changed after Parse.
//
// The comments of the keys, here and in the structs below it, are the text of docs/gateway-reference.md. After a
// change, run `make reference`.
type Config struct {
	// Version is the format's version.
	Version value.Number `yaml:"version"`
	// Listen is the address for SSH. Required.
	Listen string `yaml:"listen"`
	// AdminListen serves `/metrics`, `/healthz` and `/readyz`, with no authentication.
	AdminListen string `yaml:"admin_listen"`
	// StateDir is the folder for this replica's keys and records. Required.
	StateDir string `yaml:"state_dir"`
	// Store is `s3://BUCKET/PREFIX`, for replicas to share their records.
	Store value.Store `yaml:"store"`
	// AuditLog is a file, or `"-"` for stdout. Required.
	AuditLog string `yaml:"audit_log"`
	// HostKey is a private key's path, or a list with one of each type. Without it, keys are made in `state_dir`.
	HostKey value.Paths `yaml:"host_key"`

	// PreviousHostKeys are public keys whose signatures on records still count.
	PreviousHostKeys []value.Key `yaml:"previous_host_keys"`

	// HostCertificate is the path of a certificate for a host key.
	HostCertificate string `yaml:"host_certificate"`
	// MaxConnectionAge ends any connection at this age.
	MaxConnectionAge value.Duration `yaml:"max_connection_age"`

	// MessagesEndpoint is as the client's flag.
	MessagesEndpoint string `yaml:"messages_endpoint"`
	// KeyType and KeyDelivery are as the client's flags, without `none`.
	KeyType     keys.Type     `yaml:"key_type"`
	KeyDelivery keys.Delivery `yaml:"key_delivery"`

	// TrustedProxies are the addresses or blocks of your load balancers, which must send a PROXY header.
	TrustedProxies []value.Network `yaml:"trusted_proxies"`
	Limits         Limits          `yaml:"limits"`
	Recordings     Recordings      `yaml:"recordings"`
	// ReplyWait is how long a tunnel's reply may pause once its client has stopped sending.
	ReplyWait value.Duration `yaml:"reply_wait"`
	// DrainDelay is how long the gateway goes on accepting connections after SIGTERM.
	DrainDelay value.Duration `yaml:"drain_delay"`
	// DrainTimeout is how long open connections then have to finish.
	DrainTimeout value.Duration `yaml:"drain_timeout"`

	// PublicAddress is `HOST[:PORT]` as users reach the gateway.
	PublicAddress value.Address `yaml:"public_address"`

	// Notify posts each request and decision.
	Notify *Notify `yaml:"notify"`
	// Console turns the web console on.
	Console *Console `yaml:"console"`

	policy.Policy `yaml:",inline"`

	// File is what all this was read from.
	File File `yaml:"-"`
}

// Limits cap what clients may use.
type Limits struct {
	// Handshakes and HandshakesPerSource are connections not yet authenticated. An IPv6 /64 is one source.
	//
	// Each has 30 s. Up to 1,024 more from one source wait, for up to 45 s.
	Handshakes          value.Number `yaml:"handshakes"`
	HandshakesPerSource value.Number `yaml:"handshakes_per_source"`
	// ConnectionsPerUser is open connections.
	ConnectionsPerUser value.Number `yaml:"connections_per_user"`
	// ChannelsPerConnection and ChannelsPerUser are open shells, commands, forwards and tunnels.
	ChannelsPerConnection value.Number `yaml:"channels_per_connection"`
	ChannelsPerUser       value.Number `yaml:"channels_per_user"`
	// SessionsPerSecond and SessionsPerSecondPerUser are session starts. Lower them to leave others a share of AWS's
	// quota.
	//
	// A burst may have four seconds' worth, and a request waits up to 30 s for its user's rate.
	SessionsPerSecond        value.Number `yaml:"sessions_per_second"`
	SessionsPerSecondPerUser value.Number `yaml:"sessions_per_second_per_user"`
	Budget                   `yaml:",inline"`
}

// Budget caps the memory and the temporary files of one replica.
type Budget struct {
	// Memory is for the whole process. Set it to the container's limit.
	//
	// Two thirds of it is for connections. What the kernel keeps for sockets is not counted.
	Memory value.Bytes `yaml:"memory"`
	// MemoryPerUser is data that waits for a reader.
	MemoryPerUser value.Bytes `yaml:"memory_per_user"`
	// Spool and SpoolPerUser are unread output in `$TMPDIR`, which should be a disk.
	//
	// One user never gets over half of Spool.
	Spool        value.Bytes `yaml:"spool"`
	SpoolPerUser value.Bytes `yaml:"spool_per_user"`
}

// defaultBudget fits the limits in deploy/.
var defaultBudget = Budget{Memory: 1 << 30, MemoryPerUser: 128 << 20, Spool: 2 << 30, SpoolPerUser: 512 << 20}

// defaultDrainTimeout lets a short command finish, without holding a deployment up for a shell.
const defaultDrainTimeout = 30 * time.Second

func defaults() Config {
	return Config{
		Version:      1,
		KeyType:      keys.Ed25519,
		KeyDelivery:  keys.ByInstanceConnect,
		DrainTimeout: value.Duration(defaultDrainTimeout),
		Recordings:   defaultRecordings(),
		Limits: Limits{
			Handshakes:               1024,
			HandshakesPerSource:      32,
			ConnectionsPerUser:       1024,
			ChannelsPerConnection:    64,
			ChannelsPerUser:          1024,
			SessionsPerSecond:        20,
			SessionsPerSecondPerUser: 10,
			Budget:                   defaultBudget,
		},
	}
}
