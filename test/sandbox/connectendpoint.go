package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"
)

// The operations of EC2 Instance Connect Endpoint.
const (
	// DescribeInstanceConnectEndpoints gives one endpoint on each page.
	DescribeInstanceConnectEndpoints Operation = "DescribeInstanceConnectEndpoints"
	// OpenTunnel is the websocket upgrade. Its Call has the endpoint as Target, and the address as Host.
	OpenTunnel Operation = "OpenTunnel"
)

// Where an instance or an endpoint is, unless its spec says otherwise.
const (
	DefaultVPC    = "vpc-0123456789abcdef0"
	DefaultSubnet = "subnet-0123456789abcdef0"
)

const (
	maxTunnels = 20
	// maxTunnelSeconds is also the default.
	maxTunnelSeconds = 3600
)

var tunnelService = service{"ec2-instance-connect", restJSON}

// EndpointSpec describes an Instance Connect Endpoint. The zero value is ready, and serves the default instance.
type EndpointSpec struct {
	Account, Region string
	VPC, Subnet     string
	State           string
	// AllowsDuration, if set, is an IAM policy's condition on maxTunnelDuration.
	AllowsDuration func(seconds int) bool
	Denial         TunnelDenial
	Pings          PingHabit
}

// A PingHabit is what an endpoint does with a websocket ping. AWS does not document its own.
type PingHabit string

// The PingHabits.
const (
	// EchoPings answers as RFC 6455 asks, and is the default.
	EchoPings PingHabit = ""
	// IgnorePings answers none.
	IgnorePings PingHabit = "ignore"
	// EmptyPongs answers without the ping's text.
	EmptyPongs PingHabit = "empty pongs"
	// CloseOnPing closes the websocket with code 1003.
	CloseOnPing PingHabit = "close"
	// PingsAsData passes the ping's text on to the port.
	PingsAsData PingHabit = "as data"
)

func (h PingHabit) install(ws *websocket.Conn, port io.Writer) {
	echo := ws.PingHandler()
	ws.SetPingHandler(func(text string) (err error) {
		switch h {
		case EchoPings:
			err = echo(text)
		case IgnorePings:
		case EmptyPongs:
			err = echo("")
		case CloseOnPing:
			sendClose(ws, websocket.CloseUnsupportedData, "")
		case PingsAsData:
			_, err = io.WriteString(port, text)
		}
		return err
	})
}

// A TunnelDenial is a way to refuse a duration. AWS does not document its own.
type TunnelDenial string

// The TunnelDenials.
const (
	// DenyAsIAM is HTTP 403, and the default.
	DenyAsIAM TunnelDenial = ""
	// DenyAsBadRequest is the same error with HTTP 400, as the service's other calls give it.
	DenyAsBadRequest TunnelDenial = "bad request"
	// DenyAsInvalid is HTTP 400, and names the parameter.
	DenyAsInvalid TunnelDenial = "invalid parameter"
	// DenyAfterUpgrade accepts the websocket, and closes it with code 1008.
	DenyAfterUpgrade TunnelDenial = "after the upgrade"
)

func (d TunnelDenial) answer(r *request) (reply, *apiError) {
	refusal := r.notAuthorized()
	switch d {
	case DenyAsIAM:
	case DenyAsBadRequest:
		refusal.status = http.StatusBadRequest
	case DenyAsInvalid:
		refusal = badRequest("InvalidParameter", "The specified MaxTunnelDuration is not valid.")
	case DenyAfterUpgrade:
		return http.HandlerFunc(func(w http.ResponseWriter, hr *http.Request) {
			if ws, err := new(websocket.Upgrader).Upgrade(w, hr, nil); err == nil {
				sendClose(ws, websocket.ClosePolicyViolation, "")
				copyFrames(io.Discard, ws)
				_ = ws.Close()
			}
		}), nil
	}
	return nil, refusal
}

// A ConnectEndpoint is an Instance Connect Endpoint. AWS does not document how one refuses a 21st
// tunnel or reports a closed port. This one gives HTTP 429, and a close frame with code 1011.
type ConnectEndpoint struct {
	ID   string
	spec EndpointSpec

	mu      sync.Mutex
	places  int // tunnels that are open or opening
	tunnels []*websocket.Conn
}

type connectEndpoints struct {
	mu  sync.Mutex
	all []*ConnectEndpoint
}

// AddEndpoint makes an Instance Connect Endpoint.
func (s *Sandbox) AddEndpoint(spec EndpointSpec) *ConnectEndpoint {
	spec.Account = cmp.Or(spec.Account, Account)
	spec.Region = cmp.Or(spec.Region, s.opts.Region)
	spec.VPC = cmp.Or(spec.VPC, DefaultVPC)
	spec.Subnet = cmp.Or(spec.Subnet, DefaultSubnet)
	spec.State = cmp.Or(spec.State, "create-complete")
	s.eice.mu.Lock()
	defer s.eice.mu.Unlock()
	added := &ConnectEndpoint{ID: fmt.Sprintf("eice-%017x", len(s.eice.all)+1), spec: spec}
	s.eice.all = append(s.eice.all, added)
	return added
}

func (s *Sandbox) visibleEndpoints(r *request) []*ConnectEndpoint {
	s.eice.mu.Lock()
	defer s.eice.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.eice.all), func(e *ConnectEndpoint) bool {
		return place{e.spec.Account, e.spec.Region} != r.place()
	})
}

// endpointHost has no port where it can do without, because the AWS CLI always dials 443.
func (s *Sandbox) endpointHost(e *ConnectEndpoint) string {
	if s.opts.Intercept {
		return e.ID + "." + s.awsDomain()
	}
	_, host, _ := strings.Cut(s.URL(), "://")
	return host
}

type ec2ConnectEndpoint struct {
	ID      string `xml:"instanceConnectEndpointId"`
	State   string `xml:"state"`
	DNSName string `xml:"dnsName"`
	VPC     string `xml:"vpcId"`
	Subnet  string `xml:"subnetId"`
}

func (s *Sandbox) describeInstanceConnectEndpoints(r *request) action {
	filters := ec2Filters(r)
	return func() (reply, *apiError) {
		found := s.visibleEndpoints(r)
		for _, filter := range filters {
			if filter.Name != "state" && filter.Name != "vpc-id" {
				return nil, invalidFilter(filter)
			}
			found = slices.DeleteFunc(found, func(e *ConnectEndpoint) bool {
				values := map[string]string{"state": e.spec.State, "vpc-id": e.spec.VPC}
				return !filter.pattern().MatchString(values[filter.Name])
			})
		}
		var out struct {
			Endpoints []ec2ConnectEndpoint `xml:"instanceConnectEndpointSet>item"`
			NextToken string               `xml:"nextToken,omitempty"`
		}
		var ok bool
		if found, out.NextToken, ok = page(found, r.pageToken(), 1); !ok {
			return nil, badRequest("InvalidParameterValue", "Unable to parse pagination token")
		}
		for _, e := range found {
			described := ec2ConnectEndpoint{e.ID, e.spec.State, s.endpointHost(e), e.spec.VPC, e.spec.Subnet}
			out.Endpoints = append(out.Endpoints, described)
		}
		return out, nil
	}
}

// openTunnel's reply is a handler, which takes over the connection.
func (s *Sandbox) openTunnel(r *request) action {
	query := r.URL.Query()
	r.call.Target = query.Get("instanceConnectEndpointId")
	r.call.Host = query.Get("privateIpAddress")
	r.call.Port = query.Get("remotePort")
	r.call.Seconds, _ = strconv.Atoi(cmp.Or(query.Get("maxTunnelDuration"), strconv.Itoa(maxTunnelSeconds)))
	return func() (reply, *apiError) {
		if r.call.Seconds < 1 || r.call.Seconds > maxTunnelSeconds {
			return DenyAsInvalid.answer(r)
		}
		visible := s.visibleEndpoints(r)
		position := slices.IndexFunc(visible, func(e *ConnectEndpoint) bool { return e.ID == r.call.Target })
		port, err := strconv.Atoi(r.call.Port)
		if position < 0 || err != nil || r.Host != s.endpointHost(visible[position]) {
			return nil, badRequest("InvalidParameter", "The endpoint or the port is not valid.")
		}
		through := visible[position]
		if allows := through.spec.AllowsDuration; allows != nil && !allows(r.call.Seconds) {
			return through.spec.Denial.answer(r)
		}
		if !through.takePlace() {
			return nil, tunnelService.refuse(throttled, "The endpoint has too many connections.")
		}
		return http.HandlerFunc(func(w http.ResponseWriter, hr *http.Request) {
			s.wg.Add(1) // Hijacking ends the server's own count.
			defer s.wg.Done()
			ws, err := new(websocket.Upgrader).Upgrade(w, hr, nil)
			defer through.occupy(ws)()
			if err == nil {
				expire := func() { sendClose(ws, websocket.CloseNormalClosure, "") }
				defer time.AfterFunc(time.Duration(r.call.Seconds)*time.Second, expire).Stop()
				s.carry(ws, s.instanceAt(r, through.spec.VPC), port, through.spec.Pings)
			}
		}), nil
	}
}

func (s *Sandbox) instanceAt(r *request, vpc string) *Instance {
	for _, instance := range s.visibleInstances(r) {
		isThere := cmp.Or(instance.spec.VPC, DefaultVPC) == vpc && slices.Contains(instance.addresses(), r.call.Host)
		if isThere && instance.State() == Running {
			return instance
		}
	}
	return nil
}

func (s *Sandbox) carry(ws *websocket.Conn, instance *Instance, port int, pings PingHabit) {
	defer func() { _ = ws.Close() }()
	defer context.AfterFunc(s.ctx, func() { _ = ws.Close() })()
	var conn net.Conn
	if instance != nil {
		conn, _ = instance.Dial(s.ctx, port)
	}
	if conn == nil {
		sendClose(ws, websocket.CloseInternalServerErr, "Unable to connect to target")
		copyFrames(io.Discard, ws)
		return
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(s.ctx, func() { _ = conn.Close() })()
	s.wg.Go(func() {
		buffer := make([]byte, 65000)
		for {
			n, err := conn.Read(buffer)
			if n > 0 && ws.WriteMessage(websocket.BinaryMessage, buffer[:n]) != nil {
				return
			}
			if err != nil {
				sendClose(ws, websocket.CloseNormalClosure, "")
				return
			}
		}
	})
	pings.install(ws, conn)
	copyFrames(conn, ws)
}

func copyFrames(to io.Writer, ws *websocket.Conn) {
	for {
		kind, data, err := ws.ReadMessage()
		if err != nil || kind != websocket.BinaryMessage {
			return
		}
		_, _ = to.Write(data) // The other direction reports the port's end.
	}
}

func sendClose(ws *websocket.Conn, code int, reason string) {
	_ = ws.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, reason), time.Now().Add(time.Minute))
}

func (e *ConnectEndpoint) takePlace() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.places == maxTunnels {
		return false
	}
	e.places++
	return true
}

// occupy puts a websocket, which is nil after a failed upgrade, in the place that was taken for it.
func (e *ConnectEndpoint) occupy(ws *websocket.Conn) (leave func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if ws != nil {
		e.tunnels = append(e.tunnels, ws)
	}
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.places--
		e.tunnels = slices.DeleteFunc(e.tunnels, func(other *websocket.Conn) bool { return other == ws })
	}
}

// OpenTunnels returns how many tunnels are open.
func (e *ConnectEndpoint) OpenTunnels() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.places
}

// Cut ends every tunnel with no close frame, as a failure of the network does.
func (e *ConnectEndpoint) Cut() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, ws := range e.tunnels {
		_ = ws.Close()
	}
}
