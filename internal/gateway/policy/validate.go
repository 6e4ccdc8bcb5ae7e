package policy

import (
	"cmp"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const maxLimit = 1_000_000

var (
	validName     = regexp.MustCompile(`^[\w][\w.@+-]{0,63}$`)
	validOSUser   = regexp.MustCompile(`^\w[\w.@\\$-]{0,63}$`) // It has no +, which would end it in a route.
	validEndpoint = regexp.MustCompile(`^(((https?|wss?)://)?[\w.:\[\]-]+/?)?$`)
	validRole     = regexp.MustCompile(`^(arn:[a-z-]+:iam::(\d{12}):role/[\w+=,.@/-]+)?$`)
)

// validate also fills in what follows from the file: the rules' defaults, the keys' owners and the spellings.
func (c *Config) validate(at place) error {
	c.indexSpellings()
	if err := c.validateSettings(at); err != nil {
		return err
	}
	if err := c.validateUsers(at.key("users")); err != nil {
		return err
	}
	if err := c.validateAccounts(at.key("accounts")); err != nil {
		return err
	}
	return c.validateRules(at.key("rules"))
}

func (c *Config) validateRules(list place) error {
	taken := map[string]bool{}
	for i := range c.Rules {
		rule := &c.Rules[i]
		at := list.item(i)
		rule.SSHPort = cmp.Or(rule.SSHPort, target.SSHPort)
		if !validName.MatchString(rule.Name) || taken[rule.Name] {
			return at.key("name").errorf("a rule needs a name of its own, of letters, digits and . _ @ + -")
		}
		taken[rule.Name] = true
		if err := cmp.Or(rule.validateSubjects(at, c.isName), rule.validateTargets(at), rule.validateGrants(at)); err != nil {
			return err
		}
		if err := cmp.Or(rule.validateTransport(at), c.placeRule(rule, at)); err != nil {
			return err
		}
	}
	return nil
}

func validAddress(address string) bool {
	_, port, _ := net.SplitHostPort(address)
	_, err := strconv.ParseUint(port, 10, 16)
	return err == nil
}

func (c *Config) validateSettings(at place) error {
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
	case !validEndpoint.MatchString(c.MessagesEndpoint):
		return at.key("messages_endpoint").errorf("messages_endpoint is a host name, or a URL with only a host")
	case c.KeyType != keys.Ed25519 && c.KeyType != keys.RSA:
		return at.key("key_type").errorf("key_type is ed25519 or rsa")
	case !slices.Contains([]keys.Delivery{keys.ByInstanceConnect, keys.ByRunCommand, keys.Auto}, c.KeyDelivery):
		return at.key("key_delivery").errorf("key_delivery is instance-connect, run-command or auto")
	}
	return cmp.Or(
		c.Limits.validate(at.key("limits")),
		c.Recordings.validate(at.key("recordings")),
		c.SSO.validate(at.key("sso")),
		refuseWeak(c.userCAKeys(), at.key("user_cas")),
		refuseWeak(c.HostCAs, at.key("host_cas")),
	)
}

func (l Limits) validate(at place) error {
	check := func(name string, limit Number) error {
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

func refuseWeak(keys []Key, at place) error {
	for i, key := range keys {
		if isWeak(key.PublicKey) {
			return at.item(i).errorf("DSA keys, and RSA keys under %d bits, are too weak", minRSABits)
		}
	}
	return nil
}

func (c *Config) validateUsers(users place) error {
	c.owners = map[string]string{}
	places := users.keys()
	for _, name := range slices.Sorted(maps.Keys(c.Users)) {
		user := c.Users[name]
		at := cmp.Or(places[name], users)
		if !c.isName(name) {
			return at.errorf("%q is not a name of letters, digits and . _ @ + -", name)
		}
		if err := refuseWeak(user.Keys, at.key("keys")); err != nil {
			return err
		}
		if err := checkEach(user.Groups, c.isName, "a group's name", at.key("groups")); err != nil {
			return err
		}
		for i, key := range user.Keys {
			if owner, taken := c.owners[wire(key)]; taken && owner != name {
				return at.key("keys").item(i).errorf("this key is also %s's", owner)
			}
			c.owners[wire(key)] = name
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

// validateSubjects accepts a user who is missing from users, so that removing someone
// always takes effect. That is only a warning, as is a list that has lost its last entry.
func (r *Rule) validateSubjects(at place, isName func(string) bool) error {
	if len(r.Users)+len(r.Groups) == 0 && !at.has("users") && !at.has("groups") {
		return at.errorf("rule %s names no users and no groups", r.Name)
	}
	return cmp.Or(
		checkEach(r.Users, isName, "a user's name", at.key("users")),
		checkEach(r.Groups, isName, "a group's name", at.key("groups")),
	)
}

func (r *Rule) validateTargets(at place) error {
	targets := at.key("targets")
	switch {
	case r.Region != "" && !target.IsRegion(r.Region):
		return at.key("region").errorf("%q is not a region", r.Region)
	case !validRole.MatchString(r.Role):
		return at.key("role").errorf("%q is not a role's ARN", r.Role)
	case r.ExternalID != "" && r.Role == "":
		return at.key("external_id").errorf("external_id needs a role")
	case r.Targets.IDs != nil && len(r.Targets.IDs) == 0:
		return targets.key("ids").errorf("ids is empty")
	case r.Targets.Tags != nil && len(r.Targets.Tags) == 0:
		return targets.key("tags").errorf("tags is empty")
	case r.Targets.IDs == nil && r.Targets.Tags == nil:
		return targets.errorf(`rule %s has empty targets; for every named instance write {tags: {Name: "*"}}`, r.Name)
	}
	return checkEach(r.Targets.IDs, target.IsID, "an instance id", targets.key("ids"))
}

func (r *Rule) validateGrants(at place) error {
	const what = "an account's name"
	switch {
	case r.Login == nil && r.Tunnel == nil:
		return at.errorf("rule %s grants neither login nor tunnel", r.Name)
	case r.Login != nil && len(r.Login.As) == 0:
		return at.key("login").errorf("login needs as, the accounts to log in as")
	case r.Tunnel != nil && len(r.Tunnel.Ports)+len(r.Tunnel.RemoteHosts) == 0:
		return at.key("tunnel").errorf("tunnel needs ports or remote_hosts")
	}
	if r.Login != nil {
		if err := checkEach(r.Login.As, validOSUser.MatchString, what, at.key("login").key("as")); err != nil {
			return err
		}
	}
	if r.Tunnel != nil {
		return checkEach(r.Tunnel.PushKeyFor, validOSUser.MatchString, what, at.key("tunnel").key("push_key_for"))
	}
	return nil
}
