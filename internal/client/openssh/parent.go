package openssh

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/process"
)

// ParentSettings returns the settings of the ssh that runs us. ssh passes none of them on,
// so it is asked again with the same arguments. They are nil if they cannot be had.
func ParentSettings(ctx context.Context) Settings {
	ssh, line, found := Parent()
	if !found {
		return nil
	}
	return ssh.SettingsIfKnown(ctx, line)
}

// Parent returns the ssh that runs us, if there is one whose arguments can be read. For a parent of another name,
// which may be a renamed ssh, it returns only the command line.
func Parent() (ssh Installation, line CommandLine, found bool) {
	arguments := process.ParentArguments()
	if len(arguments) == 0 {
		return ssh, line, false
	}
	if filepath.Base(arguments[0]) == "ssh" {
		ssh.Path = arguments[0]
	}
	line, err := ParseCommandLine(arguments[1:], nil)
	if err != nil {
		return ssh, CommandLine{}, false
	}
	return ssh, line, ssh.Path != ""
}

// SettingsIfKnown returns what ssh would use with a command line, or nil if it cannot be asked.
func (ssh Installation) SettingsIfKnown(ctx context.Context, line CommandLine) Settings {
	if line.hasPipedConfig() {
		return nil
	}
	settings, _ := ssh.SettingsFor(ctx, slices.Concat(line.Before, line.After, line.operands())...)
	return settings
}

// operands end a command line for ssh -G. With -s, which sftp and scp pass, ssh insists on the subsystem's name.
func (l CommandLine) operands() []string {
	if l.Has('s') {
		return append([]string{"--", l.Destination}, l.Command...)
	}
	return []string{"--", l.Destination}
}

// hasPipedConfig reports whether the configuration can be read only once.
func (l CommandLine) hasPipedConfig() bool {
	info, err := os.Stat(l.Value('F'))
	return err == nil && info.Mode().Type() == fs.ModeNamedPipe
}

// BatchMode reports whether ssh is to ask no questions.
func (s Settings) BatchMode() bool { return s.Get("batchmode") == "yes" }

// ConnectTimeout is how long ssh waits for the server's first line, or 0 for no limit.
func (s Settings) ConnectTimeout() time.Duration {
	seconds, _ := strconv.Atoi(s.Get("connecttimeout"))
	return time.Duration(seconds) * time.Second
}
