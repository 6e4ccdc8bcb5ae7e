package value

import (
	"io/fs"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Network is an address or a CIDR block.
type Network struct{ netip.Prefix }

// UnmarshalYAML implements [yaml.Unmarshaler].
func (n *Network) UnmarshalYAML(node *yaml.Node) error {
	if address, err := netip.ParseAddr(node.Value); err == nil {
		n.Prefix = netip.PrefixFrom(address, address.BitLen())
		return nil
	}
	// 10.0.0.5/8 is more likely a slip than a wish to trust all of 10/8.
	prefix, err := netip.ParsePrefix(node.Value)
	if err != nil || prefix != prefix.Masked() {
		return badValue(node, "an address, or a block such as 10.0.0.0/24")
	}
	n.Prefix = prefix
	return nil
}

// HostPort is a server behind an instance.
type HostPort struct {
	Host string // in lower case
	Port int
}

var hostName = regexp.MustCompile(`^[\w.:-]+$`)

// UnmarshalYAML implements [yaml.Unmarshaler].
func (h *HostPort) UnmarshalYAML(node *yaml.Node) error {
	host, portText, _ := net.SplitHostPort(node.Value)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 || !hostName.MatchString(host) {
		return badValue(node, "HOST:PORT")
	}
	*h = HostPort{Host: strings.ToLower(host), Port: int(port)}
	return nil
}

func (h HostPort) String() string { return net.JoinHostPort(h.Host, strconv.Itoa(h.Port)) }

// Address is HOST or HOST:PORT. Its zero value stands for none.
type Address struct {
	Host string
	Port int // 0 if it was left out
}

// addressHost has nothing that means anything to a shell, to ssh_config or to a template.
var addressHost = regexp.MustCompile(`^[\w:][\w.:-]{0,252}$`)

// ParseAddress also takes an IPv6 address, which needs brackets before a port.
func ParseAddress(text string) (address Address, ok bool) {
	host, portText, err := net.SplitHostPort(text)
	if err != nil {
		host = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")
		_, err := netip.ParseAddr(host)
		return Address{Host: host}, addressHost.MatchString(host) && (err == nil || !strings.Contains(host, ":"))
	}
	port, err := target.ParsePort(portText)
	return Address{Host: host, Port: port}, err == nil && addressHost.MatchString(host)
}

// UnmarshalYAML implements [yaml.Unmarshaler].
func (a *Address) UnmarshalYAML(node *yaml.Node) error {
	address, ok := ParseAddress(node.Value)
	if !ok {
		return badValue(node, "HOST or HOST:PORT")
	}
	*a = address
	return nil
}

// Store is a place in S3. Its zero value stands for the state folder.
type Store struct {
	Bucket string
	Prefix string // with no slash at either end
}

var validStore = regexp.MustCompile(`^s3://([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])(?:/([\w!.*'()/=+@-]{0,512}))?$`)

// UnmarshalYAML implements [yaml.Unmarshaler].
func (s *Store) UnmarshalYAML(node *yaml.Node) error {
	match := validStore.FindStringSubmatch(node.Value)
	if match == nil {
		return badValue(node, "a place such as s3://bucket/prefix")
	}
	prefix := strings.TrimSuffix(match[2], "/")
	if prefix == "." || prefix != "" && !fs.ValidPath(prefix) {
		return badValue(node, "a place such as s3://bucket/prefix")
	}
	*s = Store{Bucket: match[1], Prefix: prefix}
	return nil
}

// InS3 reports whether the store is a bucket.
func (s Store) InS3() bool { return s.Bucket != "" }
