package sshd

import (
	"math"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
)

// The payloads of RFC 4254, section 7.
type (
	listenPayload struct {
		Host string
		Port uint32
	}
	// socketPayload starts each of OpenSSH's messages about Unix sockets.
	socketPayload struct {
		Path string
		Rest []byte `ssh:"rest"`
	}
	boundPortPayload struct {
		Port uint32
	}
	directTCPPayload struct {
		Host       string
		Port       uint32
		OriginHost string
		OriginPort uint32
	}
)

func isAboutSocket(kind string) bool { return strings.Contains(kind, "streamlocal") }

func parseSocket(payload []byte) (at access.Address, ok bool) {
	var socket socketPayload
	err := ssh.Unmarshal(payload, &socket)
	return access.Address{Socket: socket.Path}, err == nil && socket.Path != ""
}

// listenerOf returns where a request for remote forwarding is to listen.
func listenerOf(message *ssh.Request) (at access.Address, ok bool) {
	if isAboutSocket(message.Type) {
		return parseSocket(message.Payload)
	}
	var listen listenPayload
	err := ssh.Unmarshal(message.Payload, &listen)
	return access.Address{Host: listen.Host, Port: int(listen.Port)}, err == nil
}

// destinationOf returns where a channel is to lead or, for remote forwarding, the listener that it came to.
func destinationOf(opening ssh.NewChannel) (to access.Address, ok bool) {
	if isAboutSocket(opening.ChannelType()) {
		return parseSocket(opening.ExtraData())
	}
	var payload directTCPPayload
	err := ssh.Unmarshal(opening.ExtraData(), &payload)
	if err != nil || payload.Port == 0 || payload.Port > math.MaxUint16 {
		return access.Address{}, false
	}
	return access.Address{Host: payload.Host, Port: int(payload.Port)}, true
}

// isStdioForward recognises ssh -W, by the origin that OpenSSH makes up for it.
func isStdioForward(opening ssh.NewChannel) bool {
	var payload directTCPPayload
	err := ssh.Unmarshal(opening.ExtraData(), &payload)
	return err == nil && payload.OriginHost == "127.0.0.1" && payload.OriginPort == 65535
}
