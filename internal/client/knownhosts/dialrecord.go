package knownhosts

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/netdial"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/process"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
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
	At          time.Time           `json:"at"`

	// The first of ssh's two lookups leaves these for the second.
	Attested    []string `json:"attested"`
	AskedAttest bool     `json:"asked_attest"`
}

// dialRecordLife outlasts the two minutes that sshd allows a login.
const dialRecordLife = 3 * time.Minute

func dialRecordName() string {
	machine, _ := os.Hostname() // A home folder may be shared.
	return statedir.Name(machine, strconv.Itoa(process.CallerID()))
}

// RecordDial leaves the record for the ssh that runs us. It fails only if a pin would go unchecked for want of it.
func RecordDial(env *cli.Env, host string, to target.Target, port int) (remove func(), err error) {
	config, _ := env.Accounts.Config(context.Background(), to.Scope) // The dial has loaded it.
	record := dialRecord{
		InstanceID:  to.ID,
		Port:        port,
		Region:      config.Region,
		Profile:     to.Scope.Profile,
		PostQuantum: env.Options.PostQuantum,
		At:          time.Now(),
	}
	dir, err := saveDialRecord(env.State, record)
	if err == nil {
		return func() {
			_ = os.Remove(dir.Path(dialRecordName()))
			dir.Sweep(dialRecordLife)
		}, nil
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

// saveDialRecord returns the folder that took the record, or the state folder's error.
func saveDialRecord(state statedir.Dir, record dialRecord) (statedir.Dir, error) {
	dir := state.Sub("dials")
	err := statedir.Save(dir, dialRecordName(), record)
	if err == nil {
		return dir, nil
	}
	if dir = statedir.Scratch(true); statedir.Save(dir, dialRecordName(), record) == nil {
		return dir, nil
	}
	return "", err
}

// whyNoDialRecord returns nil if a record could have been saved, so that ssh's ProxyCommand must be another.
func whyNoDialRecord() error {
	dir, err := saveDialRecord(statedir.Default(), dialRecord{})
	if err == nil {
		_ = os.Remove(dir.Path(dialRecordName()))
	}
	return err
}

// findDialRecord returns the record for our ssh, and a function that saves changes to it.
func findDialRecord() (record dialRecord, save func(dialRecord), found bool) {
	name := dialRecordName()
	for _, dir := range []statedir.Dir{statedir.Default().Sub("dials"), statedir.Scratch(false)} {
		record, err := statedir.Load[dialRecord](dir, name)
		if err == nil && time.Since(record.At).Abs() <= dialRecordLife {
			return record, func(changed dialRecord) { _ = statedir.Save(dir, name, changed) }, true
		}
	}
	return dialRecord{}, func(dialRecord) {}, false
}
