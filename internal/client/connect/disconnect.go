package connect

import (
	"context"
	"encoding/binary"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/term"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// disconnectWait is how long ssh has to read a reason. It writes first, and gives up if we have gone.
const disconnectWait = 2 * time.Second

// tellSSH has ssh itself print a failure that nobody would see otherwise. It answers in the server's place, so nothing
// must have been relayed.
func tellSSH(ctx context.Context, message string) {
	if !term.StderrIsLost() {
		return
	}
	if _, _, isSSH := openssh.Parent(); isSSH && writeDisconnect(os.Stdout, message) == nil {
		_ = pace.Sleep(ctx, disconnectWait)
	}
}

// writeDisconnect writes a version, and the message of RFC 4253, section 11.1.
func writeDisconnect(to io.Writer, message string) error {
	const serviceNotAvailable, block, leastPadding = 7, 8, 4
	payload := ssh.Marshal(struct {
		Reason         uint32 `sshtype:"1"`
		Text, Language string
	}{Reason: serviceNotAvailable, Text: "ssm-proxy: " + message})
	padding := leastPadding + block - (4+1+len(payload)+leastPadding)%block
	packet := slices.Concat([]byte{byte(padding)}, payload, make([]byte, padding))
	head := binary.BigEndian.AppendUint32([]byte("SSH-2.0-ssm_proxy\r\n"), uint32(len(packet)))
	_, err := to.Write(append(head, packet...))
	return err
}
