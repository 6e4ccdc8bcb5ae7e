package knownhosts

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/netdial"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/process"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// dialRecord tells `known-hosts lookup` which instance `connect` dialled for the ssh
// that runs them both. The name will not do: it could resolve to another by now.
type dialRecord struct {
	InstanceID  string              `json:"instance_id"`
	Port        int                 `json:"port"`
	Region      string              `json:"region"`
	Profile     string              `json:"profile"`
	PostQuantum netdial.PostQuantum `json:"post_quantum"`
	// Variable is connect's AWS_PROFILE, which a wrapper in the ProxyCommand may have set.
	Variable string `json:"aws_profile,omitempty"`

	// The first of ssh's two lookups leaves these for the second.
	Attested    []string `json:"attested"`
	AskedAttest bool     `json:"asked_attest"`
}

const dials process.Record[dialRecord] = "dials"

// RecordDial leaves the record for the ssh that runs us. It fails only if a pin would go unchecked for want of it.
func RecordDial(env *cli.Env, host string, to target.Target, port int) (remove func(), err error) {
	config, _ := env.Accounts.Config(context.Background(), to.Scope) // The dial has loaded it.
	record := dialRecord{
		InstanceID:  to.ID,
		Port:        port,
		Region:      config.Region,
		Profile:     to.Scope.Profile,
		PostQuantum: env.Options.PostQuantum,
		Variable:    os.Getenv("AWS_PROFILE"),
	}
	if err = dials.Save(record); err == nil {
		return dials.Remove, nil
	}
	keys := env.Pins.For(to, port)
	_, missing := keys.Pins.Get(keys.Host)
	if errors.Is(missing, fs.ErrNotExist) || host == to.ID && port == target.SSHPort {
		return func() {}, nil // LookUp can do without the record.
	}
	return nil, &hint.Error{
		Problem: fmt.Sprintf("its pinned host key cannot be checked: %v", err),
		Hint:    fmt.Sprintf("Make room in %s, or connect by the id %s.", env.State, to.ID),
	}
}
