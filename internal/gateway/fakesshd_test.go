package gateway

import (
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
)

// serveSSH is an instance's sshd. It accepts only a key that was pushed for the user within the last minute.
func (f *fakeAWS) serveSSH(socket net.Conn, instanceID string) {
	config := &ssh.ServerConfig{Config: f.algorithms}
	config.AddHostKey(f.hostKey)
	config.BannerCallback = func(ssh.ConnMetadata) string { return f.banner }
	config.PublicKeyCallback = func(meta ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		for _, push := range f.snapshot().pushes {
			same := push.instance == instanceID && push.osUser == meta.User() && push.key == ssh.FingerprintSHA256(key)
			if same && time.Since(push.at) < pushedKeyLife {
				return &ssh.Permissions{}, nil
			}
		}
		return nil, errors.New("unknown key")
	}
	conn, channels, requests, err := ssh.NewServerConn(socket, config)
	if err != nil {
		return
	}
	go func() {
		for message := range requests {
			if sshconn.IsKeepAlive(message) {
				f.record(func(c *calls) { c.keepAlives++ })
			}
			_ = message.Reply(message.Type == "tcpip-forward", nil)
		}
	}()
	for opening := range channels {
		channel, messages, err := opening.Accept()
		if err != nil {
			return
		}
		if opening.ChannelType() == "session" {
			go f.serveSession(conn, channel, messages)
		} else {
			go echo(channel, messages)
		}
	}
}

func echo(channel ssh.Channel, messages <-chan *ssh.Request) {
	go ssh.DiscardRequests(messages)
	_, _ = io.Copy(channel, channel)
	_ = channel.CloseWrite()
	_ = channel.Close()
}

func (f *fakeAWS) serveSession(conn ssh.Conn, channel ssh.Channel, messages <-chan *ssh.Request) {
	for message := range messages {
		_ = message.Reply(message.Type != "subsystem", nil)
		var payload sshconn.Command
		if message.Type == "shell" {
			payload.Command = "sftp-server" // It reads all, and says nothing.
		} else if message.Type != "exec" || ssh.Unmarshal(message.Payload, &payload) != nil {
			continue
		}
		f.record(func(c *calls) { c.commands = append(c.commands, payload.Command) })
		go func() {
			status := runCommand(conn, channel, payload.Command)
			_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(sshconn.ExitStatus{Status: status}))
			_ = channel.Close()
		}()
	}
}

// complaint is what the command "complain" repeats on its stderr.
const complaint = "!"

// runCommand knows "echo TEXT", "cat", "complain", "open CHANNEL-TYPE", and an "sftp-server" that
// never answers. "rsync" and "scp" are cat, and "bash" and "tee" only read. Anything else exits with 127.
func runCommand(conn ssh.Conn, channel ssh.Channel, command string) (status uint32) {
	name, argument, _ := strings.Cut(command, " ")
	switch name {
	case "echo":
		_, _ = io.WriteString(channel, argument)
	case "cat", "rsync", "scp":
		_, _ = io.Copy(channel, channel)
	case "complain":
		// This is more than the windows on the way can hold.
		_, _ = io.WriteString(channel.Stderr(), strings.Repeat(complaint, 8<<20))
	case "sftp-server", "bash", "tee":
		_, _ = io.Copy(io.Discard, channel)
	case "open":
		opened, messages, err := conn.OpenChannel(argument, nil)
		if err != nil {
			return 1
		}
		go ssh.DiscardRequests(messages)
		_, _ = io.WriteString(opened, "through "+argument)
		_ = opened.CloseWrite()
		_, _ = io.Copy(channel, opened)
	default:
		_, _ = io.WriteString(channel.Stderr(), "not found")
		return 127
	}
	return 0
}
