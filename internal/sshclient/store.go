package sshclient

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/names"
	"github.com/ssm-proxy/ssm-proxy/internal/state"
	"github.com/ssm-proxy/ssm-proxy/sshkeys"
)

// Store is the host keys in a state folder. A pin is named [PREFIX]ID[:PORT].
type Store struct {
	Dir    state.Dir
	Prefix string // ends in _
}

// Pins returns the pins.
func (s Store) Pins() sshkeys.Pins { return sshkeys.Pins{Dir: string(s.Dir.Sub("pins"))} }

// forgotten marks an instance whose keys are said to have changed. Its console still
// shows those of its first boot, so for a while that is not consulted.
func (s Store) forgotten(instanceID string) state.Marker {
	return state.Marker{Dir: s.Dir.Sub("forgotten"), Name: instanceID, Life: 24 * time.Hour}
}

// HostKeys checks the SSH server on a port of an instance.
func (s Store) HostKeys(instanceID string, port int, console func(context.Context) []ssh.PublicKey) HostKeys {
	keys := HostKeys{Pins: s.Pins(), Host: s.Prefix + instanceID}
	if port != 22 {
		// That may be another server, such as a container's, which the console does not know.
		keys.Host += fmt.Sprint(":", port)
	} else if _, forgotten := s.forgotten(instanceID).Get(); !forgotten {
		keys.Attest = console
	}
	return keys
}

// Forget removes an instance's pins, damaged ones too, under any prefix and port.
func (s Store) Forget(id string) error {
	if !names.InstanceID.MatchString(id) {
		return fmt.Errorf("%q is not an instance id", id)
	}
	hosts, err := s.Pins().Hosts()
	for _, host := range hosts {
		if name, _, _ := strings.Cut(host[strings.LastIndex(host, "_")+1:], ":"); name == id {
			err = errors.Join(err, s.Pins().Forget(host))
		}
	}
	s.forgotten(id).Set()
	return err
}
