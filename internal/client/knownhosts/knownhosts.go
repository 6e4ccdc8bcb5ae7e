// Package knownhosts lets ssh use the host-key pins, and people manage them.
package knownhosts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/login/pinfile"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// LookUp is ssh's KnownHostsCommand. With a nil key, ssh is asking which types to prefer.
// An error makes ssh give up.
func LookUp(ctx context.Context, out report.Output, options settings.Options, host string, key ssh.PublicKey) error {
	record, found := dials.Load()
	if !found {
		// No pin may be made, but one that exists still holds for a host named by its id.
		id := target.ParseHost(host, "").Name
		_, missing := (login.Pins{Dir: statedir.Default()}).Files().Get(id)
		if !target.IsID(id) || errors.Is(missing, fs.ErrNotExist) {
			if key == nil {
				return nil
			}
			// If a record can be saved, connect would have left one, so ssh's ProxyCommand must be another.
			defer dials.Remove()
			if err := dials.Save(dialRecord{}); err != nil {
				return leaveToSSH(ctx, host, fmt.Errorf("%w: %w", login.ErrNotPinned, err))
			}
			return nil
		}
		record = dialRecord{InstanceID: id, Port: target.SSHPort}
	}
	if record.Variable != "" {
		_ = os.Setenv("AWS_PROFILE", record.Variable) // It came from an environment, so it is valid.
	}
	options.PostQuantum = record.PostQuantum
	env := cli.NewWith(cli.Credentials{Reuse: true}, out, options)

	dialled := target.ByID(record.InstanceID, target.Scope{Profile: record.Profile, Region: record.Region})
	hostKeys := env.Pins.For(dialled, record.Port)
	if attest := hostKeys.Attest; attest != nil {
		hostKeys.Attest = func(ctx context.Context) ([]ssh.PublicKey, error) {
			if !record.AskedAttest {
				attested, err := attest(ctx)
				if err != nil {
					return nil, err
				}
				record.Attested, record.AskedAttest = formatKeys(attested), true
				if found {
					_ = dials.Save(record) // Without it, the second lookup asks again.
				}
			}
			return parseKeys(record.Attested), nil
		}
	}
	keys, err := trustedKeys(ctx, hostKeys, host, key)
	if err != nil {
		return err
	}
	for _, line := range formatKeys(keys) {
		if _, err := fmt.Fprintf(out.Stdout, "%s %s", host, line); err != nil {
			return err
		}
	}
	return nil
}

// trustedKeys returns the keys that are pinned or attested, having checked any that is offered.
func trustedKeys(
	ctx context.Context, hostKeys login.HostKeys, host string, offered ssh.PublicKey,
) ([]ssh.PublicKey, error) {
	expected, err := hostKeys.Expected(ctx)
	if err != nil || offered == nil {
		return expected, err
	}
	err = hostKeys.Verify(offered, expected)
	if errors.Is(err, pinfile.ErrMismatch) {
		known, unread := hasKnownAuthority(ctx, host, offered)
		if known {
			return expected, nil
		}
		if unread != nil {
			return nil, fmt.Errorf("cannot check the host's certificate: %w", unread)
		}
	}
	if errors.Is(err, login.ErrNotPinned) {
		return nil, leaveToSSH(ctx, host, err)
	}
	if err != nil {
		return nil, err
	}
	return hostKeys.Expected(ctx)
}

func formatKeys(keys []ssh.PublicKey) (lines []string) {
	for _, key := range keys {
		lines = append(lines, string(ssh.MarshalAuthorizedKey(key)))
	}
	return lines
}

func parseKeys(lines []string) (keys []ssh.PublicKey) {
	for _, line := range lines {
		if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil {
			keys = append(keys, key)
		}
	}
	return keys
}

// List prints a line for each pinned key.
func List(state statedir.Dir, out io.Writer) error {
	pins := login.Pins{Dir: state}.Files()
	hosts, err := pins.Hosts()
	rows := [][]string{{"INSTANCE", "TYPE", "FINGERPRINT", "SOURCE", "PINNED"}}
	for _, host := range hosts {
		pin, damage := pins.Get(host)
		err = errors.Join(err, damage)
		source := "first use"
		if pin.Attested {
			source = "console"
		}
		for _, key := range pin.Keys {
			made := pin.Made.Format(time.DateOnly)
			rows = append(rows, []string{pin.Host, key.Type(), ssh.FingerprintSHA256(key), source, made})
		}
	}
	_, writeErr := io.WriteString(out, safetext.Table(rows))
	return errors.Join(writeErr, err)
}

// Forget removes the pins of a host's ports, and says so.
func Forget(ctx context.Context, env *cli.Env, query target.Query) error {
	// Not through env.Resolve, since an id must work with no credentials.
	found, err := env.Resolver.Find(ctx, query)
	if err != nil {
		return env.FailedOn("cannot find "+query.Word, query, err)
	}
	if err := env.Pins.Forget(found.ID); err != nil {
		return err
	}
	_, err = fmt.Fprintf(env.Out.Stdout, "The next login to %s pins the key that it offers.\n", found.ID)
	return err
}
