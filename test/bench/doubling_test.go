package bench

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

const agentBreaks = 100

// BenchmarkDoubledFrames measures what breaks in the agent's websocket add to a plain
// upload, with a destination that reads 3 MB/s.
func BenchmarkDoubledFrames(b *testing.B) {
	f := newField(b, sandbox.Options{Channel: channel.Options{SendBuffer: -1}})
	received := make(chan int)
	f.Instance.Serve(9, func(conn net.Conn) { received <- readSlowlyToMark(conn) })
	doubled := func(command *rig.Command) float64 {
		sent := f.uploadThroughBreaks(command)
		extra := <-received - sent
		command.Wait()
		return float64(extra) / 1024
	}
	id := f.Instance.ID()
	ours := doubled(f.Proxy("connect", id, "9"))
	official := doubled(f.Command("aws", "ssm", "start-session", "--target", id,
		"--document-name", sandbox.SSHDocument, "--parameters", "portNumber=9"))
	fast := doubled(f.Proxy("connect", id, "9", "--frame-size", "16384"))
	fmt.Printf("KiB doubled in %d breaks: %.0f, against the official %.0f; %.0f with --frame-size 16384\n",
		agentBreaks, ours, official, fast)
}

// readSlowlyToMark returns how many bytes came before a full stop.
func readSlowlyToMark(conn net.Conn) int {
	buffer := make([]byte, 32<<10)
	for total := 0; ; {
		n, err := conn.Read(buffer)
		before, _, marked := bytes.Cut(buffer[:n], []byte("."))
		total += len(before)
		if marked || err != nil {
			return total
		}
		time.Sleep(time.Duration(n) * time.Second / (3 * mb))
	}
}

// uploadThroughBreaks returns how many bytes it sent before a full stop.
func (f *field) uploadThroughBreaks(command *rig.Command) int {
	// Between breaks there is room for either client to recover.
	const between = 500 << 10
	data := bytes.Repeat([]byte("x"), (agentBreaks+1)*between)
	earlier := len(f.Sessions())
	command.Timeout = 20 * time.Minute
	stdin := command.StartPiped()
	go func() { _, _ = io.WriteString(stdin, string(data)+".") }()
	rig.Await(f.T, "the session", func() bool { return len(f.Sessions()) > earlier })
	session := f.Sessions()[earlier]
	for i := range int64(agentBreaks) {
		rig.Await(f.T, "progress", func() bool { return session.Stats().Delivered > (i+1)*between })
		session.CutAgent(2*time.Millisecond, false)
	}
	return len(data)
}
