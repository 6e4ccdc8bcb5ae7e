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

// consoleTimeout allows for the throttling of many first logins at once.
const consoleTimeout = 20 * time.Second

// Pins are the host keys in a state folder. A pin is named [PREFIX]ID[:PORT].
type Pins struct {
	Dir    statedir.Dir
	Prefix string // ends in _
	// Config is for reading an instance's console. Only For needs it.
	Config func(context.Context, target.Scope) (aws.Config, error)
}

// Files returns the pins as they are stored.
func (p Pins) Files() pinfile.Folder { return pinfile.Folder{Dir: string(p.Dir.Sub("pins"))} }

// Get is as in [pinfile.Store].
func (p Pins) Get(host string) (pinfile.Pin, error) { return p.Files().Get(host) }

// Create accepts keys from the console even if it cannot save them, since the next login can check them again.
func (p Pins) Create(pin pinfile.Pin) (pinfile.Pin, error) {
	created, err := p.Files().Create(pin)
	if err == nil {
		return created, nil
	}
	if _, missing := p.Get(pin.Host); !errors.Is(missing, fs.ErrNotExist) {
		return created, err
	}
	if pin.Attested {
		return pin, nil
	}
	return created, fmt.Errorf("%w: %w", ErrNotPinned, err)
}

// Forgotten is as in [PinStore].
func (p Pins) Forgotten(instanceID string) bool {
	_, found := statedir.Marker{Dir: p.Dir.Sub(forgottenFolder), Name: instanceID, Life: ForgottenFor}.Get()
	return found
}

const forgottenFolder = "forgotten"

// For returns the keys of the SSH server on a port of a target.
func (p Pins) For(to target.Target, port int) HostKeys {
	hostKeys := HostKeys{InstanceID: to.ID, Pins: p, Host: p.Prefix + to.ID}
	if port != target.SSHPort {
		// That may be another server, such as a container's, which the console does not know.
		hostKeys.Host += fmt.Sprint(":", port)
		return hostKeys
	}
	if to.Kind == target.Instance {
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
	if denied := awsapi.IsDenied(err) && !awsapi.FromOtherCall(err, "GetConsoleOutput"); err != nil && !denied {
		return nil, fmt.Errorf("%w: %w", ErrConsoleFailed, err)
	}
	return attested, nil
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
	return errors.Join(err, statedir.Save(p.Dir.Sub(forgottenFolder), id, time.Now()))
}
