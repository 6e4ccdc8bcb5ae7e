package ansible

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/inventory"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// Ansible takes each setting from one place, so a route among ssh's arguments would displace a project's
// own arguments, or be displaced by them. The inventory therefore names the programs that Ansible runs.
// They are links to this program, which adds the route and then becomes the real tool:
//
//	STATE/ansible/DIGEST/routes             the route to each instance of one inventory
//	STATE/ansible/DIGEST/ssm-proxy-TOOL     a link to one installation of this program

const linkPrefix = "ssm-proxy-"

var tools = []string{"ssh", "scp", "sftp", "rsync"}

// links is the folder that holds one inventory's links and routes.
type links string

func (l links) link(tool string) string { return filepath.Join(string(l), linkPrefix+tool) }

const routesFile = "routes"

// install saves the routes and makes the links. The folder is named for the program and the places' routes, so
// another run can only replace the list of hosts with a newer one for the same places.
func install(state statedir.Dir, program string, saved routes) (links, error) {
	if state == "" {
		return "", errors.New("there is no state folder")
	}
	folder, err := filepath.Abs(state.Sub("ansible").Path(statedir.Name(program, fmt.Sprintf("%q", saved.Places))))
	if err != nil {
		return "", err
	}
	installed := links(folder)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	for _, tool := range tools {
		if err := os.Symlink(program, installed.link(tool)); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	return installed, statedir.Save(statedir.Dir(folder), routesFile, saved)
}

func (l links) vars() inventory.Vars {
	vars := inventory.Vars{}
	for _, tool := range []string{"ssh", "scp", "sftp"} {
		vars.Set("ansible_"+tool+"_executable", l.link(tool))
	}
	// A delegated synchronize runs this command on another machine, which has no link.
	vars.Set("ansible_rsync_path",
		`/bin/sh -c 'test -x "$0" || exec rsync "$@"; exec "$0" "$@"' `+safetext.QuoteShell(l.link("rsync")))
	return vars
}

// IsLink reports whether this program was started in the place of one of Ansible's tools.
func IsLink(started string) bool {
	tool, found := strings.CutPrefix(filepath.Base(started), linkPrefix)
	return found && slices.Contains(tools, tool)
}

// StatusUnreachable is ssh's status for a failure of its own. Ansible takes any other for a remote command's.
const StatusUnreachable = 255

// Become runs the tool that a link stands for, in this process. It returns only on failure.
func Become(ctx context.Context, link string, arguments []string) error {
	installed, tool := links(filepath.Dir(link)), strings.TrimPrefix(filepath.Base(link), linkPrefix)
	path, err := executableFor(tool)
	if err == nil {
		path, err = exec.LookPath(path)
	}
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return fmt.Errorf("cannot run %s for Ansible: %w", tool, err)
	}
	isRouted := false
	switch tool {
	case "ssh":
		given := arguments
		if arguments, err = withRoute(ctx, statedir.Dir(installed), given); err != nil {
			return err
		}
		isRouted = !slices.Equal(arguments, given)
	case "rsync":
		arguments = withRemoteShell(installed.link("ssh"), arguments)
	default:
		arguments = append([]string{"-S", installed.link("ssh")}, arguments...)
	}
	// The route fixes the account and region. After `inventory --all`, these variables could contradict it.
	environment := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return isRouted && slices.Contains(settings.PlaceVariables(), name)
	})
	return openssh.Become(path, arguments, environment)
}

// withRemoteShell replaces the ssh that synchronize names for rsync, and keeps its options.
func withRemoteShell(ssh string, arguments []string) []string {
	arguments = slices.Clone(arguments)
	for n, argument := range arguments {
		shell, found := strings.CutPrefix(argument, "--rsh=")
		if program, options, _ := strings.Cut(shell, " "); found && filepath.Base(program) == "ssh" {
			arguments[n] = "--rsh=" + safetext.QuoteShell(ssh) + " " + options
		}
	}
	return arguments
}
