package config

import (
	"cmp"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const maxLimit = 1_000_000

// validate also fills in the defaults of the rules and of sso.
func (c *Config) validate(at place) error {
	if err := c.validateSettings(at); err != nil {
		return err
	}
	if err := c.validateUsers(at.key("users")); err != nil {
		return err
	}
	if err := c.validateAccounts(at.key("accounts")); err != nil {
		return err
	}
	return cmp.Or(
		c.validateWorkloads(at.key("workloads")), c.validateRules(at.key("rules")), c.validateDenies(at.key("deny")),
	)
}

func validAddress(address string) bool {
	_, port, _ := net.SplitHostPort(address)
	_, err := strconv.ParseUint(port, 10, 16)
	return err == nil
}

func (c *Config) validateSettings(at place) error {
	_, badEndpoint := awsapi.ParseMessagesEndpoint(c.MessagesEndpoint)
	switch {
	case c.Version != 1:
		return at.key("version").errorf("this ssm-gatewayd reads version 1 only")
	case !validAddress(c.Listen):
		return at.key("listen").errorf("listen needs an address such as 0.0.0.0:2222")
	case c.AdminListen != "" && !validAddress(c.AdminListen):
		return at.key("admin_listen").errorf("admin_listen needs an address such as 127.0.0.1:9090")
	case c.AdminListen == c.Listen && !strings.HasSuffix(c.Listen, ":0"):
		return at.key("admin_listen").errorf("admin_listen needs another address than listen")
	case c.StateDir == "":
		return at.key("state_dir").errorf("state_dir needs a folder")
	case c.AuditLog == "":
		return at.key("audit_log").errorf(`audit_log needs a file, or "-" for stdout`)
	case c.Region != "" && !target.IsRegion(c.Region):
		return at.key("region").errorf("%q is not a region", c.Region)
	case badEndpoint != nil:
		return at.key("messages_endpoint").errorf("messages_endpoint is a host name, or a URL with only a host")
	case c.KeyType != keys.Ed25519 && c.KeyType != keys.RSA:
		return at.key("key_type").errorf("key_type is ed25519 or rsa")
	case !slices.Contains([]keys.Delivery{keys.ByInstanceConnect, keys.ByRunCommand, keys.Auto}, c.KeyDelivery):
		return at.key("key_delivery").errorf("key_delivery is instance-connect, run-command or auto")
	}
	return cmp.Or(
		c.Limits.validate(at.key("limits")),
		c.Recordings.validate(at.key("recordings")),
		validateSSO(c.SSO, at.key("sso")),
		c.Notify.validate(at.key("notify")),
		c.validateConsole(at.key("console")),
		refuseWeak(c.UserCAKeys(), at.key("user_cas")),
		refuseWeak(c.HostCAs, at.key("host_cas")),
		refuseWeak(c.PreviousHostKeys, at.key("previous_host_keys")),
		checkEach(c.Operators, c.isName, "a group's name", at.key("operators")),
		checkEach(c.Auditors, c.isName, "a group's name", at.key("auditors")),
	)
}

func (l Limits) validate(at place) error {
	check := func(name string, limit value.Number) error {
		if limit < 1 || limit > maxLimit {
			return at.key(name).errorf("%s must be from 1 to %d", name, maxLimit)
		}
		return nil
	}
	return cmp.Or(
		check("handshakes", l.Handshakes),
		check("handshakes_per_source", l.HandshakesPerSource),
		check("connections_per_user", l.ConnectionsPerUser),
		check("channels_per_connection", l.ChannelsPerConnection),
		check("channels_per_user", l.ChannelsPerUser),
		check("sessions_per_second", l.SessionsPerSecond),
		check("sessions_per_second_per_user", l.SessionsPerSecondPerUser),
		l.Budget.validate(at),
	)
}

func refuseWeak(keys []value.Key, at place) error {
	for i, key := range keys {
		if policy.IsWeak(key.PublicKey) {
			return at.item(i).errorf("DSA keys, and RSA keys under %d bits, are too weak", policy.MinRSABits)
		}
	}
	return nil
}

func (c *Config) validateUsers(users place) error {
	owners := map[string]string{}
	places := users.keys()
	for _, name := range slices.Sorted(maps.Keys(c.Users)) {
		user := c.Users[name]
		at := cmp.Or(places[name], users)
		if !c.isName(name) {
			return at.errorf("%q is not a name of letters, digits and . _ @ + -", name)
		}
		user.ListsKeys = user.Keys != nil || at.has("keys")
		c.Users[name] = user
		if err := refuseWeak(user.Keys, at.key("keys")); err != nil {
			return err
		}
		if err := checkEach(user.Groups, c.isName, "a group's name", at.key("groups")); err != nil {
			return err
		}
		for i, key := range user.Keys {
			if owner, taken := owners[string(key.Marshal())]; taken && owner != name {
				return at.key("keys").item(i).errorf("this key is also %s's", owner)
			}
			owners[string(key.Marshal())] = name
		}
	}
	return nil
}

func checkEach(texts []string, valid func(string) bool, what string, at place) error {
	for i, text := range texts {
		if !valid(text) {
			return at.item(i).errorf("%q is not %s", text, what)
		}
	}
	return nil
}

// isName is strict where the file makes all names up, since there a space is most likely a missing comma.
func (c *Config) isName(text string) bool {
	return policy.IsPlainName(text) || c.HasOutsideNames() && policy.IsName(text)
}

func (b Budget) validate(at place) error {
	check := func(name string, size, leastMiB value.Bytes) error {
		if size < leastMiB<<20 {
			return at.key(name).errorf("%s must be at least %dMiB", name, leastMiB)
		}
		return nil
	}
	return cmp.Or(
		check("memory", b.Memory, 128),
		check("memory_per_user", b.MemoryPerUser, 1),
		check("spool", b.Spool, 16),
		check("spool_per_user", b.SpoolPerUser, 8),
	)
}

// validateSSO also fills in the defaults.
func validateSSO(s *policy.SSO, at place) error {
	if s == nil {
		return nil
	}
	s.UserClaim = cmp.Or(s.UserClaim, "email")
	s.GroupsClaim = cmp.Or(s.GroupsClaim, "groups")
	if !at.has("valid_for") {
		s.ValidFor = value.Duration(defaultValidFor)
	}
	if !at.has("max_pending") {
		s.MaxPending = DefaultSignIns.MaxPending
	}
	if !at.has("max_pending_per_source") {
		s.MaxPendingPerSource = DefaultSignIns.MaxPendingPerSource
	}

	s.Flow, s.RedirectPort = cmp.Or(s.Flow, policy.Redirect), cmp.Or(s.RedirectPort, defaultRedirectPort)

	switch {
	case !isIssuer(s.Issuer):
		return at.key("issuer").errorf(needsIssuer)
	case s.Flow != policy.Redirect && s.Flow != policy.Device:
		return at.key("flow").errorf("flow is redirect or device")
	case s.Flow == policy.Device && at.has("redirect_port"):
		return at.key("redirect_port").errorf("the device flow has no redirect")
	case s.ClientID == "":
		return at.key("client_id").errorf("sso needs a client_id")
	case s.Scopes != nil && !slices.Contains(s.Scopes, "openid"):
		return at.key("scopes").errorf("scopes must include openid")
	case s.ValidFor == 0:
		return at.key("valid_for").errorf("valid_for must be more than 0")
	case s.MaxPending == 0:
		return at.key("max_pending").errorf("max_pending must be at least 1")
	case s.MaxPendingPerSource == 0:
		return at.key("max_pending_per_source").errorf("max_pending_per_source must be at least 1")
	}
	return nil
}

// defaultValidFor covers a working day with one sign-in.
const defaultValidFor = 12 * time.Hour

const defaultRedirectPort = 8250

// DefaultSignIns has the caps on sign-ins that are under way. They hold for jobs where there is no sso.
var DefaultSignIns = policy.SSO{MaxPending: 128, MaxPendingPerSource: 16}

const needsIssuer = "issuer needs a URL such as https://login.example.com; http is for loopback only"

func isIssuer(text string) bool {
	issuer, err := url.Parse(text)
	return err == nil && policy.IsSecure(issuer) && issuer.User == nil && issuer.RawQuery == "" && issuer.Fragment == ""
}
