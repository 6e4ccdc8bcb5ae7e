package netdial

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

const (
	// responseTimeout allows for an API call that is slow, but not for one that is lost.
	responseTimeout = 15 * time.Second
	// stallTimeout is a head start, not a limit: a slow handshake can still win.
	stallTimeout = 1500 * time.Millisecond
	// stallMemory covers a working day, after which the machine may be on another network.
	stallMemory = 12 * time.Hour
	// idleTimeout is below the 45 s at which some middleboxes forget a connection.
	idleTimeout = 20 * time.Second
)

// PostQuantum says whether TLS offers a post-quantum key exchange. Its key share
// makes the ClientHello span two TCP segments, which some firewalls that filter on
// the server name drop without a word.
type PostQuantum string

// The settings of PostQuantum. The empty one means PostQuantumAuto.
const (
	PostQuantumAuto PostQuantum = "auto" // offer it, and fall back if that stalls
	PostQuantumOn   PostQuantum = "on"
	PostQuantumOff  PostQuantum = "off"
)

// tlsDialer makes every TLS connection to AWS, through a proxy or not.
type tlsDialer struct {
	config      *tls.Config // set before the first dial
	trust       trust
	postQuantum PostQuantum
	dialTCP     func(ctx context.Context, address string) (net.Conn, error)
	spares      spares

	stalled   statedir.Marker
	stalledAt atomic.Pointer[time.Time] // for when there is no state folder
}

func newTLSDialer(postQuantum PostQuantum, dir statedir.Dir) *tlsDialer {
	d := &tlsDialer{postQuantum: postQuantum, stalled: stallMarker(dir)}
	d.dialTCP = d.dialThroughProxy
	d.spares.open = d.dial
	return d
}

func stallMarker(dir statedir.Dir) statedir.Marker {
	return statedir.Marker{Dir: dir, Name: "post-quantum-stalled.json", Life: stallMemory}
}

func (d *tlsDialer) install(transport *http.Transport) {
	transport.DialTLSContext = d.spares.dial
	// net/http would do its own TLS inside a proxy's tunnel, with no fallback.
	transport.Proxy = func(request *http.Request) (*url.URL, error) {
		if request.URL.Scheme == "https" || local(request.URL.Hostname()) {
			return nil, nil
		}
		return proxyFor("http", request.URL.Host)
	}
	transport.ForceAttemptHTTP2 = false
	transport.ResponseHeaderTimeout = responseTimeout
	transport.IdleConnTimeout = idleTimeout
}

// EKSHostIPv6 is where EKS serves a pod's credentials.
const EKSHostIPv6 = "fd00:ec2::23"

// local hosts, which serve instances' and containers' credentials, mean something
// else from a proxy's side.
func local(host string) bool {
	ip := net.ParseIP(host)
	return ip.IsLinkLocalUnicast() || ip.IsLoopback() || host == EKSHostIPv6
}

type handshakeResult struct {
	conn    net.Conn
	err     error
	compact bool
}

func (d *tlsDialer) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := d.dialTCP(ctx, address)
	if err != nil {
		return nil, err
	}
	if d.postQuantum == PostQuantumOn {
		return d.handshake(ctx, conn, address, false)
	}
	if d.postQuantum == PostQuantumOff || d.stalledLately() {
		return d.handshake(ctx, conn, address, true)
	}
	return d.race(ctx, conn, address)
}

// race tries the full hello on conn, and if that stalls or is cut off, a compact
// one on a second connection.
func (d *tlsDialer) race(ctx context.Context, conn net.Conn, address string) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan handshakeResult)
	report := func(conn net.Conn, err error, compact bool) {
		select {
		case results <- handshakeResult{conn, err, compact}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close()
			}
		}
	}
	go func() {
		secured, err := d.handshake(ctx, conn, address, false)
		report(secured, err, false)
	}()

	fallback := time.NewTimer(stallTimeout)
	defer fallback.Stop()
	failures := 0
	fallingBack := false
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-fallback.C:
			fallingBack = true
			go func() {
				conn, err := d.dialTCP(ctx, address)
				if err == nil {
					conn, err = d.handshake(ctx, conn, address, true)
				}
				report(conn, err, true)
			}()
		case result := <-results:
			// One reset may be chance; only a stall is worth remembering.
			if result.err == nil && result.compact && failures == 0 {
				d.stalledAt.Store(new(time.Now()))
				d.stalled.Set()
			}
			_, untrusted := errors.AsType[*tls.CertificateVerificationError](result.err)
			if result.err == nil || untrusted {
				return result.conn, result.err
			}
			failures++
			if failures == 2 {
				return nil, result.err
			}
			if !fallingBack {
				fallback.Reset(0)
			}
		}
	}
}

func (d *tlsDialer) stalledLately() bool {
	if at := d.stalledAt.Load(); at != nil && time.Since(*at) < stallMemory {
		return true
	}
	_, stalled := d.stalled.Get()
	return stalled
}

// handshake closes conn if it fails.
func (d *tlsDialer) handshake(ctx context.Context, conn net.Conn, address string, compact bool) (net.Conn, error) {
	config := d.config.Clone()
	config.ServerName, _, _ = net.SplitHostPort(address)
	config.NextProtos = nil
	if compact {
		config.CurvePreferences = []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384}
	}
	limited, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	secured := tls.Client(conn, config)
	err := secured.HandshakeContext(limited)
	if err == nil {
		return secured, nil
	}
	_ = conn.Close()
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, d.trust.explain(config.ServerName, err)
	}
	if limited.Err() == nil || ctx.Err() != nil {
		return nil, err
	}
	fix, flags := "Check that the firewall allows that host.", ""
	if d.postQuantum == PostQuantumOn {
		fix, flags = "Some firewalls drop a post-quantum ClientHello; try --post-quantum auto.", "post-quantum"
	}
	return nil, &hint.Error{
		Problem: fmt.Sprintf("the TLS handshake with %s got no answer in %v", config.ServerName, handshakeTimeout),
		Hint:    fix,
		Flags:   flags,
	}
}
