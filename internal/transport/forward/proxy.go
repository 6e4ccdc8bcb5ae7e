package forward

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const (
	// requestTimeout is for the whole request, which a local client sends at once.
	requestTimeout = 5 * time.Second
	maxRequestSize = 16 << 10
)

// From RFC 1928.
const (
	socksVersion = 5

	socksNoAuthentication = 0
	socksNoMethod         = 0xff
	socksConnect          = 1

	socksIPv4 = 1
	socksName = 3
	socksIPv6 = 4

	socksSucceeded   = 0
	socksFailed      = 1
	socksNotAllowed  = 2
	socksUnreachable = 4
	socksBadCommand  = 7
	socksBadAddress  = 8
)

// proxyHost matches a name or an address. sshd would end the whole login over a NUL in one.
var proxyHost = regexp.MustCompile(`^[\w:][\w.:-]{0,254}$`)

// AcceptProxy reads a SOCKS5 or HTTP CONNECT request, and fills in To, Input and Answer. If it fails, it has refused
// the connection. A web page can send neither: it chooses no first byte, and browsers forbid it the method.
func (c *Connection) AcceptProxy() error {
	local := c.Local
	tooSlow := time.AfterFunc(requestTimeout, func() { reset(local) })
	limited := &io.LimitedReader{R: local, N: maxRequestSize}
	request := bufio.NewReader(limited)
	first, err := request.Peek(1)
	var refusal []byte
	switch {
	case err != nil:
	case first[0] == socksVersion:
		c.Answer = func(err error) { _, _ = local.Write(socksAnswer(socksCodeOf(err))) }
		c.To, refusal, err = readSOCKS(request, local)
	case first[0] == 'C':
		c.Answer = func(err error) { _, _ = local.Write(httpAnswer(httpStatusOf(err))) }
		c.To, err = readConnect(request)
		refusal = httpAnswer(http.StatusBadRequest)
	default:
		err, refusal = errors.New("it is neither SOCKS5 nor HTTP CONNECT"), httpAnswer(http.StatusMethodNotAllowed)
	}
	if !tooSlow.Stop() {
		return fmt.Errorf("no whole request came within %v", requestTimeout)
	}
	if err != nil {
		_, _ = local.Write(refusal)
		hangUp(local)
		return err
	}
	c.Input = io.MultiReader(io.LimitReader(request, int64(request.Buffered())), local)
	return nil
}

func joinDestination(host, port string) (string, error) {
	if _, err := target.ParsePort(port); err != nil || !proxyHost.MatchString(host) {
		return "", errors.New("it names no valid host and port")
	}
	return net.JoinHostPort(host, port), nil
}

func readConnect(from *bufio.Reader) (to string, _ error) {
	request, err := http.ReadRequest(from)
	if err != nil || request.Method != http.MethodConnect {
		return "", errors.New("it is no valid HTTP CONNECT") // The cause would quote headers, which may be secret.
	}
	host, port, _ := net.SplitHostPort(request.RequestURI)
	return joinDestination(host, port)
}

func httpStatusOf(err error) int {
	switch socksCodeOf(err) {
	case socksSucceeded:
		return http.StatusOK
	case socksNotAllowed:
		return http.StatusForbidden
	}
	return http.StatusBadGateway
}

func httpAnswer(status int) []byte {
	answer := fmt.Appendf(nil, "HTTP/1.1 %d %s\r\n", status, http.StatusText(status))
	if status != http.StatusOK {
		answer = append(answer, "Content-Length: 0\r\nConnection: close\r\n"...)
	}
	return append(answer, "\r\n"...)
}

// readSOCKS returns the destination, or else what to answer.
func readSOCKS(from *bufio.Reader, client io.Writer) (to string, refusal []byte, err error) {
	// After a failure it reads no more, and returns zeros.
	take := func(size byte) []byte {
		field := make([]byte, size)
		if err == nil {
			_, err = io.ReadFull(from, field)
		}
		return field
	}
	if methods := take(take(2)[1]); err != nil || !slices.Contains(methods, socksNoAuthentication) {
		return "", []byte{socksVersion, socksNoMethod}, errors.New("it does not offer SOCKS5 with no authentication")
	}
	_, err = client.Write([]byte{socksVersion, socksNoAuthentication})

	var host string
	header := take(4)
	switch header[3] {
	case socksIPv4:
		host = netip.AddrFrom4([4]byte(take(4))).String()
	case socksIPv6:
		host = netip.AddrFrom16([16]byte(take(16))).String()
	case socksName:
		host = string(take(take(1)[0]))
	default:
		return "", socksAnswer(socksBadAddress), errors.New("it has no address that SOCKS5 knows")
	}
	port := binary.BigEndian.Uint16(take(2))
	if err != nil || header[0] != socksVersion || header[1] != socksConnect {
		return "", socksAnswer(socksBadCommand), errors.New("it is no valid SOCKS5 CONNECT")
	}
	to, err = joinDestination(host, strconv.Itoa(int(port)))
	return to, socksAnswer(socksBadAddress), err
}

func socksCodeOf(err error) byte {
	refusal, isRefusal := errors.AsType[*ssh.OpenChannelError](err)
	switch {
	case err == nil:
		return socksSucceeded
	case !isRefusal:
		return socksFailed
	case refusal.Reason == ssh.Prohibited:
		return socksNotAllowed
	}
	return socksUnreachable
}

// socksAnswer has no bound address, since sshd does not tell it.
func socksAnswer(code byte) []byte { return []byte{socksVersion, code, 0, socksIPv4, 0, 0, 0, 0, 0, 0} }
