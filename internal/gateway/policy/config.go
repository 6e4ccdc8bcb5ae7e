// Package policy reads the gateway's configuration, and answers who someone is and
// what they may do. It does no I/O.
package policy

import (
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
)

// Config is the configuration file. It is not changed after Parse.
type Config struct {
	Version     Number `yaml:"version"`
	Listen      string `yaml:"listen"`
	AdminListen string `yaml:"admin_listen"`
	StateDir    string `yaml:"state_dir"`
	Store       Store  `yaml:"store"`
	AuditLog    string `yaml:"audit_log"`
	HostKey     string `yaml:"host_key"`

	HostCertificate  string   `yaml:"host_certificate"`
	MaxConnectionAge Duration `yaml:"max_connection_age"`
	SSO              *SSO     `yaml:"sso"`

	Region           string        `yaml:"region"`
	MessagesEndpoint string        `yaml:"messages_endpoint"`
	KeyType          keys.Type     `yaml:"key_type"`
	KeyDelivery      keys.Delivery `yaml:"key_delivery"`

	UserCAs        []UserCA `yaml:"user_cas"`
	HostCAs        []Key    `yaml:"host_cas"`
	RevokedKeys    []Key    `yaml:"revoked_keys"`
	RevokedSerials []Number `yaml:"revoked_serials"`

	TrustedProxies []Network  `yaml:"trusted_proxies"`
	Limits         Limits     `yaml:"limits"`
	Recordings     Recordings `yaml:"recordings"`
	ReplyWait      Duration   `yaml:"reply_wait"`
	DrainDelay     Duration   `yaml:"drain_delay"`
	DrainTimeout   Duration   `yaml:"drain_timeout"`

	// PublicAddress is how clients reach the gateway, for the files that it writes for them.
	PublicAddress Address `yaml:"public_address"`

	Accounts     map[string]Account `yaml:"accounts"`
	accountNames map[Scope]string

	Users map[string]User `yaml:"users"`
	Rules []Rule          `yaml:"rules"`

	owners map[string]string // the user of each key, by its wire form
	// spellings has the names of people in users and in rules, by their lower case.
	spellings map[string][]string
}

// Limits cap what clients may use.
type Limits struct {
	Handshakes               Number `yaml:"handshakes"`
	HandshakesPerSource      Number `yaml:"handshakes_per_source"`
	ConnectionsPerUser       Number `yaml:"connections_per_user"`
	ChannelsPerConnection    Number `yaml:"channels_per_connection"`
	ChannelsPerUser          Number `yaml:"channels_per_user"`
	SessionsPerSecond        Number `yaml:"sessions_per_second"`
	SessionsPerSecondPerUser Number `yaml:"sessions_per_second_per_user"`
	Budget                   `yaml:",inline"`
}

// User is a person or a program. One with no keys logs in by certificate.
type User struct {
	Keys    []Key    `yaml:"keys"`
	Groups  []string `yaml:"groups"`
	Expires Expiry   `yaml:"expires"`
}

// Rule lets some users do some things on some instances.
type Rule struct {
	Name    string   `yaml:"name"`
	Users   []string `yaml:"users"`
	Groups  []string `yaml:"groups"`
	Scope   `yaml:",inline"`
	Targets Targets `yaml:"targets"`
	SSHPort Port    `yaml:"ssh_port"`
	Login   *Login  `yaml:"login"`
	Tunnel  *Tunnel `yaml:"tunnel"`
	Expires Expiry  `yaml:"expires"`

	// Transport is the way to sshd. BondPort and Sessions are for a bond, and 0 means the client's default.
	Transport transport.Kind `yaml:"transport"`
	BondPort  Port           `yaml:"bond_port"`
	Sessions  int            `yaml:"sessions"`

	// Accounts stand in for the role, and for the region if there is none.
	Accounts []string `yaml:"accounts"`
	scopes   []Scope
}

// Scope is an account and region. Its zero value is the gateway's own.
type Scope struct {
	Region     string `yaml:"region"`
	Role       string `yaml:"role"`
	ExternalID string `yaml:"external_id"`
}

// AWSScope returns the scope as the resolver and the transports know it.
func (s Scope) AWSScope() target.Scope {
	return target.Scope{Region: s.Region, Role: s.Role, ExternalID: s.ExternalID}
}

// AWSAccount returns the account of the scope's role. It is empty for the gateway's own.
func (s Scope) AWSAccount() string { return validRole.FindStringSubmatch(s.Role)[2] }

// Targets selects the instances that satisfy every part.
type Targets struct {
	IDs  []string          `yaml:"ids"`
	Tags map[string]string `yaml:"tags"`
}

// Login grants logins that end at the gateway.
type Login struct {
	As       []string `yaml:"as"`
	Record   bool     `yaml:"record"`
	Forwards `yaml:",inline"`
}

// Forwards are the kinds of forwarding inside a login.
type Forwards struct {
	Agent  bool `yaml:"agent_forwarding"`
	X11    bool `yaml:"x11_forwarding"`
	Local  bool `yaml:"local_forwarding"`
	Remote bool `yaml:"remote_forwarding"`
}

// Tunnel grants TCP connections.
type Tunnel struct {
	Ports       []Port     `yaml:"ports"`
	PushKeyFor  []string   `yaml:"push_key_for"`
	RemoteHosts []HostPort `yaml:"remote_hosts"`
}

// defaultDrainTimeout lets a short command finish, without holding a deployment up for a shell.
const defaultDrainTimeout = 30 * time.Second

func defaults() Config {
	return Config{
		Version:      1,
		KeyType:      keys.Ed25519,
		KeyDelivery:  keys.ByInstanceConnect,
		DrainTimeout: Duration(defaultDrainTimeout),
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
