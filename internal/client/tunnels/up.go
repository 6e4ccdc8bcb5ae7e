// Package tunnels is the commands up, status and down, for the named tunnels of an ssm-proxy.yaml.
package tunnels

import (
	"context"
	"fmt"
	"io"
	"os"
	"reflect"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/forwarding"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sources"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// linger keeps a session between the commands of someone who is working.
const linger = time.Minute

// A Request names some tunnels of a file.
type Request struct {
	Out   report.Output
	Flags settings.Flags
	File  string   // empty for the nearest
	Names []string // empty for all
}

// Up is the tunnels of one up command. It serves those that no other process of the same file has.
type Up struct {
	forwarding.Group
	file        string
	order       []string
	definitions map[string]string // by name
	borrowed    []borrowed

	// isForCommand says that the tunnels end with a command, so that nobody may borrow them.
	isForCommand bool
	control      *control

	settling sync.WaitGroup
	// hasBorrowedFailed is set by the time that settling is done.
	hasBorrowedFailed bool
}

// borrowed are the tunnels that one other process has up already.
type borrowed struct {
	server  server
	names   []string
	checked reply
}

// Load reads the file and the settings of its tunnels, and starts nothing.
func Load(ctx context.Context, request Request, credentials cli.Credentials) (*Up, error) {
	path, err := locate(request.File)
	if err != nil {
		return nil, err
	}
	entries, err := readFile(path)
	if err == nil {
		entries, err = choose(entries, request.Names, path)
	}
	if err != nil {
		return nil, err
	}
	u := &Up{Group: forwarding.Group{Linger: linger}, file: path, definitions: map[string]string{}}
	for _, e := range entries {
		hop, err := u.hopFor(ctx, request, credentials, e)
		if err != nil {
			return nil, fmt.Errorf("%s: line %d: %s: %w", path, e.line, e.name, err)
		}
		u.Forwards = append(u.Forwards, &forwarding.Forward{Name: e.name, Spec: e.spec, DBUser: e.dbUser, Via: hop})
		u.order, u.definitions[e.name] = append(u.order, e.name), definitionOf(ctx, e, hop)
	}
	return u, nil
}

// hopFor lets tunnels with the same settings share their credentials, and those through one machine their login.
func (u *Up) hopFor(
	ctx context.Context, request Request, credentials cli.Credentials, e entry,
) (*forwarding.Hop, error) {
	flags := request.Flags.Over(nil)
	for name, value := range map[string]string{"profile": e.profile, "region": e.region} {
		given, spelled := flags[name], "--"+name+" "
		if !flags.Has(name) {
			given, spelled = os.Getenv(settings.Variable(name)), settings.Variable(name)+"="
		}
		if value != "" && given != "" && given != value {
			return nil, &hint.Error{
				Problem: fmt.Sprintf("%s%s contradicts its %s, %s", spelled, given, name, value),
				Hint:    "Leave out one of the two.",
			}
		} else if value != "" {
			flags[name] = value
		}
	}
	chosen, err := sources.New(flags).ToReach(ctx, e.target)
	if err != nil {
		return nil, err
	}
	if destination, _ := target.ParseDestination(e.target); destination.User != "" && !e.overSSH {
		return nil, &hint.Error{
			Problem: "its target has a user, but it does not log in",
			Hint:    "Add via: ssh, or leave out USER@.",
		}
	}
	hop := forwarding.NewHop(nil, chosen, e.overSSH)
	for _, earlier := range u.Forwards {
		if reflect.DeepEqual(earlier.Via.Env.Options, chosen.Options) {
			if hop.Env = earlier.Via.Env; reflect.DeepEqual(earlier.Via, hop) {
				return earlier.Via, nil
			}
		}
	}
	if hop.Env == nil {
		hop.Env = cli.NewWith(credentials, request.Out, chosen.Options)
	}
	return hop, nil
}

// definitionOf is a digest of all that decides where a tunnel leads.
func definitionOf(ctx context.Context, e entry, hop *forwarding.Hop) string {
	config, _ := hop.Env.Accounts.Config(ctx, hop.Query.Scope) // A failure is met again at the sign-in.
	origin := awsconfig.OriginOf(config)
	account, regions := hop.Env.Where(hop.Query)
	if origin.FromEnvironment {
		account = os.Getenv("AWS_ACCESS_KEY_ID")
	}
	e.line = 0
	return statedir.Name(fmt.Sprintf("%#v", e), hop.Query.Name, hop.User, account, origin.Account, regions)
}

// borrow leaves to other processes the tunnels that they have up already, if those lead to the same place.
func (u *Up) borrow(ctx context.Context) error {
	servers, err := serversOf(ctx, u.file)
	if err != nil {
		return err
	}
	for _, s := range servers {
		shared := borrowed{server: s}
		running, err := s.ask(ctx, request{Action: list})
		if err != nil {
			return err
		}
		for name, definition := range running.Definitions {
			at := slices.IndexFunc(u.Forwards, func(f *forwarding.Forward) bool { return f.Name == name })
			if at < 0 || s.IsForCommand {
				continue
			}
			if definition != u.definitions[name] {
				return &hint.Error{
					Problem: name + " is up already, but from another text of the file, or under another profile or region",
					Hint:    fmt.Sprintf("Run `ssm-proxy down %s` first.", name),
				}
			}
			u.Forwards, shared.names = slices.Delete(u.Forwards, at, at+1), append(shared.names, name)
		}
		if len(shared.names) > 0 {
			u.borrowed = append(u.borrowed, shared)
		}
	}
	return nil
}

// Open checks every tunnel, whichever process has it. With no command to serve, it then ends their sessions.
func (u *Up) Open(ctx context.Context, clientExited <-chan struct{}) (err error) {
	u.isForCommand = clientExited != nil
	// The sign-in is for borrowed tunnels too, since their process cannot ask anyone.
	if err := u.SignIn(ctx); err != nil {
		return err
	}
	defer serversDir().Lock(ctx, statedir.Name(u.file))() // Of two at once, the second finds the first's.
	if err := u.borrow(ctx); err != nil {
		return err
	}
	for n, shared := range u.borrowed {
		question := request{Action: check, Names: shared.names, WithExports: u.isForCommand}
		if u.borrowed[n].checked, err = shared.server.ask(ctx, question); err != nil {
			return err
		}
	}
	if u.isForCommand {
		u.settling.Go(func() { u.hasBorrowedFailed = !u.settle(ctx, clientExited) })
	}
	if len(u.Forwards) == 0 {
		return nil
	}
	for _, f := range u.Forwards {
		if !u.isForCommand {
			f.KubeconfigName = f.Name + "-" + statedir.Name(u.file)[:8] // It stays the same, for a shell's KUBECONFIG.
		}
	}
	if err := u.Group.Open(ctx, clientExited); err != nil {
		return nameHolder(ctx, err)
	}
	if !u.isForCommand {
		rest(u.Forwards)
		debug.FreeOSMemory()
	}
	u.control, err = listen(context.WithoutCancel(ctx), u)
	return err
}

func rest(forwards []*forwarding.Forward) {
	var resting sync.WaitGroup
	for _, f := range forwards {
		resting.Go(f.Rest)
	}
	resting.Wait()
}

// Announce prints a line for each tunnel.
func (u *Up) Announce(out io.Writer) error {
	for _, shared := range u.borrowed {
		for _, status := range shared.checked.Tunnels {
			status.Name += ", up already"
			if err := forwarding.Announce(out, status); err != nil {
				return err
			}
		}
	}
	return u.Group.Announce(out)
}

// Exports are in the order in which the tunnels were named.
func (u *Up) Exports(ctx context.Context) ([]forwarding.Exports, error) {
	all, err := u.Group.Exports(ctx)
	for _, shared := range u.borrowed {
		all = append(all, shared.checked.Exports...)
	}
	slices.SortFunc(all, func(a, b forwarding.Exports) int {
		return slices.Index(u.order, a.Name) - slices.Index(u.order, b.Name)
	})
	return all, err
}

// settle waits for the command, and then for what it sent through borrowed tunnels. It reports whether those are still
// up, and no connection has failed: whose it was cannot be told.
func (u *Up) settle(ctx context.Context, clientExited <-chan struct{}) bool {
	select {
	case <-clientExited:
	case <-ctx.Done():
	}
	failures := func(r reply) (count int64) {
		for _, status := range r.Tunnels {
			count += status.FailedConnections
		}
		return count
	}
	isWhole := true
	for _, shared := range u.borrowed {
		since := map[string]int64{}
		for _, status := range shared.checked.Tunnels {
			since[status.Name] = status.TotalConnections
		}
		now, err := shared.server.ask(ctx, request{Action: settle, Names: shared.names, Since: since})
		isWhole = isWhole && err == nil && len(now.Tunnels) == len(shared.names) && failures(now) == failures(shared.checked)
	}
	return isWhole
}

// Wait is as in [forwarding.Service].
func (u *Up) Wait() {
	u.Group.Wait()
	u.settling.Wait()
}

// Failed is also true if a tunnel was taken down under the command.
func (u *Up) Failed() bool {
	return u.hasBorrowedFailed || u.Group.Failed() || u.control != nil && u.control.tookDown.Load()
}

// Close answers any down that is under way before it returns.
func (u *Up) Close() {
	u.Group.Close()
	if u.control != nil {
		u.control.close()
	}
}
