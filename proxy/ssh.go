package proxy

import (
	"cmp"
	"context"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/sshkeys"
)

// SSHOptions describe a login. Only User is required.
type SSHOptions struct {
	// User is the OS user, such as "ec2-user".
	User string
	// Port is sshd's. The default is 22.
	Port int
	// KeyType is that of the ephemeral key. The default is Ed25519.
	KeyType sshkeys.KeyType
	// RunCommand delivers the key by SSM Run Command rather than EC2 Instance Connect,
	// which serves neither Windows nor nodes outside EC2.
	RunCommand bool
	// StateDir holds the host-key pins. The default is the folder
	// that the ssm-proxy command uses, so that the two trust the same keys.
	StateDir string
}

// DialSSH logs in to an instance, by any name that [Directory.Resolve] takes. The key is
// new, exists only in memory, and is good for a minute.
//
// The host key must match its pin. At first use it must match the instance's console
// output, where that can be had, and is then pinned. Otherwise the error wraps
// [sshkeys.ErrHostKeyMismatch]. A first login also fails if reading the console does,
// other than by a denial, or if the key can be neither checked nor pinned.
//
// Closing the client ends the session.
func (d *Dialer) DialSSH(ctx context.Context, instance string, options SSHOptions) (*ssh.Client, error) {
	if options.User == "" {
		return nil, &Error{Problem: "no user to log in as is set", Hint: "Set SSHOptions.User, such as to ec2-user."}
	}
	signer, err := keys.NewSigner(cmp.Or(options.KeyType, keys.Ed25519))
	if err != nil {
		return nil, Explain(err)
	}
	found, err := Directory{Config: d.Config}.Resolve(ctx, instance)
	if err != nil {
		return nil, err
	}
	client, err := d.access(options).SSH(ctx, login.Request{
		To:     found,
		Port:   cmp.Or(options.Port, target.SSHPort),
		User:   options.User,
		Signer: signer,
	})
	if err != nil {
		return nil, Explain(err)
	}
	return client.Serve(), nil
}

func (d *Dialer) access(options SSHOptions) *login.Access {
	config := awsapi.Fixed(awsapi.WithRetryer(d.Config)).Config
	way := keys.ByInstanceConnect
	if options.RunCommand {
		way = keys.ByRunCommand
	}
	pins := login.Pins{Dir: cmp.Or(statedir.Dir(options.StateDir), statedir.Default()), Config: config}
	return &login.Access{
		Transport:    d.sessions(),
		Pusher:       login.AWSPusher{Way: way, Config: config, Describe: Directory{d.Config}.resolver().Describe},
		HostKeys:     pins.Check,
		MayBeBooting: d.Start || d.Wait > 0,
	}
}
