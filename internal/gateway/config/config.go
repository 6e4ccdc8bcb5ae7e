// Package config reads the gateway's configuration file, reports its faults by line, and describes it in words.
package config

import (
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
)

// Config is the configuration file. It is not changed after Parse.
type Config struct {
	Version     value.Number `yaml:"version"`
	Listen      string       `yaml:"listen"`
	AdminListen string       `yaml:"admin_listen"`
	StateDir    string       `yaml:"state_dir"`
	Store       value.Store  `yaml:"store"`
	AuditLog    string       `yaml:"audit_log"`
	HostKey     value.Paths  `yaml:"host_key"`

	// PreviousHostKeys sign nothing, but what they signed is still believed.
	PreviousHostKeys []value.Key `yaml:"previous_host_keys"`

	HostCertificate  string         `yaml:"host_certificate"`
	MaxConnectionAge value.Duration `yaml:"max_connection_age"`

	MessagesEndpoint string        `yaml:"messages_endpoint"`
	KeyType          keys.Type     `yaml:"key_type"`
	KeyDelivery      keys.Delivery `yaml:"key_delivery"`

	TrustedProxies []value.Network `yaml:"trusted_proxies"`
	Limits         Limits          `yaml:"limits"`
	Recordings     Recordings      `yaml:"recordings"`
	ReplyWait      value.Duration  `yaml:"reply_wait"`
	DrainDelay     value.Duration  `yaml:"drain_delay"`
	DrainTimeout   value.Duration  `yaml:"drain_timeout"`

	// PublicAddress is how clients reach the gateway, for the files that it writes for them.
	PublicAddress value.Address `yaml:"public_address"`

	Notify  *Notify  `yaml:"notify"`
	Console *Console `yaml:"console"`

	policy.Policy `yaml:",inline"`

	// File is what all this was read from.
	File File `yaml:"-"`
}

// Limits cap what clients may use.
type Limits struct {
	Handshakes               value.Number `yaml:"handshakes"`
	HandshakesPerSource      value.Number `yaml:"handshakes_per_source"`
	ConnectionsPerUser       value.Number `yaml:"connections_per_user"`
	ChannelsPerConnection    value.Number `yaml:"channels_per_connection"`
	ChannelsPerUser          value.Number `yaml:"channels_per_user"`
	SessionsPerSecond        value.Number `yaml:"sessions_per_second"`
	SessionsPerSecondPerUser value.Number `yaml:"sessions_per_second_per_user"`
	Budget                   `yaml:",inline"`
}

// Budget caps the memory and the temporary files of one replica.
type Budget struct {
	Memory        value.Bytes `yaml:"memory"`
	MemoryPerUser value.Bytes `yaml:"memory_per_user"`
	Spool         value.Bytes `yaml:"spool"`
	SpoolPerUser  value.Bytes `yaml:"spool_per_user"`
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
