package login

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/login/pinfile"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/sshkeys"
)

// Pins are the host keys in a state folder. A pin is named [PREFIX]ID[:PORT].
type Pins struct {
	Dir    statedir.Dir
	Prefix string // ends in _
	// Config is for reading an instance's console. Only For needs it.
	Config func(context.Context, target.Scope) (aws.Config, error)
}

// Files returns the pins as they are stored.
func (p Pins) Files() pinfile.Folder { return pinfile.Folder{Dir: string(p.Dir.Sub("pins"))} }

// forgotten marks an instance whose keys are said to have changed. Its console still
// shows those of its first boot, so for a while that is not consulted.
func (p Pins) forgotten(instanceID string) statedir.Marker {
	return statedir.Marker{Dir: p.Dir.Sub("forgotten"), Name: instanceID, Life: ForgottenFor}
}

// For returns the keys of the SSH server on a port of a target.
func (p Pins) For(to target.Target, port int) HostKeys {
	hostKeys := HostKeys{InstanceID: to.ID, Pins: filePins{p.Files()}, Host: p.Prefix + to.ID}
	if port != target.SSHPort {
		// That may be another server, such as a container's, which the console does not know.
		hostKeys.Host += fmt.Sprint(":", port)
		return hostKeys
	}
	if _, forgotten := p.forgotten(to.ID).Get(); !forgotten && to.Kind == target.Instance {
		hostKeys.Attest = func(ctx context.Context) ([]ssh.PublicKey, error) { return p.fromConsole(ctx, to) }
	}
	return hostKeys
}

// fromConsole returns no keys only if the console shows none, or IAM denies reading it.
func (p Pins) fromConsole(ctx context.Context, to target.Target) ([]ssh.PublicKey, error) {
	config, err := p.Config(ctx, to.Scope)
	var attested []ssh.PublicKey
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, consoleTimeout)
		defer cancel()
		attested, err = sshkeys.ConsoleHostKeys(ctx, config, to.ID)
	}
	if denied := awsapi.IsDenied(err) && awsapi.IsCall(err, "GetConsoleOutput"); err != nil && !denied {
		return nil, fmt.Errorf("%w: %w", ErrConsoleFailed, err)
	}
	return attested, nil
}

// filePins accept a key that the console vouches for even if its pin cannot be saved.
type filePins struct{ pinfile.Folder }

func (f filePins) Verify(host string, key ssh.PublicKey, attested []ssh.PublicKey) error {
	err := f.Folder.Verify(host, key, attested)
	if err == nil || errors.Is(err, pinfile.ErrMismatch) {
		return err
	}
	if _, missing := f.Get(host); !errors.Is(missing, fs.ErrNotExist) {
		return err
	}
	if (pinfile.Pin{Keys: attested}).Holds(key) {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrNotPinned, err)
}

// Check is for [Access.HostKeys].
func (p Pins) Check(to target.Target, port int) HostKeyCheck { return p.For(to, port).Configure }

// InstanceOfHost returns the instance's id in the name of a pin.
func InstanceOfHost(host string) string {
	withoutPrefix := host[strings.LastIndex(host, "_")+1:]
	id, _, _ := strings.Cut(withoutPrefix, ":")
	return id
}

// Forget removes an instance's pins, damaged ones too, under any prefix and port.
func (p Pins) Forget(id string) error {
	if !target.IsID(id) {
		return fmt.Errorf("%q is not an instance id", id)
	}
	hosts, err := p.Files().Hosts()
	for _, host := range hosts {
		if InstanceOfHost(host) == id {
			err = errors.Join(err, p.Files().Forget(host))
		}
	}
	marker := p.forgotten(id)
	return errors.Join(err, statedir.Save(marker.Dir, marker.Name, time.Now()))
}
