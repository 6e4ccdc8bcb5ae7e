package openssh

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// unstatedUser is the User at the very end of a trial configuration, so ssh takes it only if no other is stated.
const unstatedUser = "ssm-proxy.nobody-stated"

// StatedSettings are those that ssh would use with a command line, except that "user" is
// missing unless the command line or a configuration states one. `ssh -G` alone cannot
// show whether the local user's name was stated or is the default.
func (ssh Installation) StatedSettings(ctx context.Context, line CommandLine) (Settings, error) {
	if line.hasPipedConfig() {
		return nil, errors.New("ssh's configuration is a pipe, which can be read only once")
	}
	options := slices.Concat(line.Before, line.After)
	unstated := unstatedUser
	settings, err := ssh.trialSettings(ctx, line)
	if errors.Is(err, bounded.ErrTooLarge) {
		return nil, err
	}
	if err != nil {
		// ssh is stricter with a file that is included, or there is no room for a copy.
		defaults, _ := ssh.Settings(ctx, NoConfig, "host")
		unstated = defaults.Get("user")
		settings, err = ssh.SettingsFor(ctx, append(options, line.operands()...)...)
	}
	return slices.DeleteFunc(settings, func(option Option) bool { return option == Option{"user", unstated} }), err
}

// trialSettings has ssh read a copy of its configuration that ends in unstatedUser.
func (ssh Installation) trialSettings(ctx context.Context, line CommandLine) (Settings, error) {
	config, err := ssh.configText(ctx, line.Value('F'))
	if err != nil {
		return nil, err
	}
	directives, err := Directives(config)
	if err != nil {
		return nil, err
	}
	lastBlock := "Host *"
	if slices.ContainsFunc(directives, isForSecondPass) {
		lastBlock = "Match canonical all"
	}
	trial, err := os.CreateTemp("", "ssm-proxy-user")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(trial.Name()) }()
	_, err = trial.WriteString(config + "\n" + lastBlock + "\nUser " + unstatedUser + "\n")
	_ = trial.Close()
	if err != nil {
		return nil, err
	}
	// Of several -F, the last counts.
	last := append([]string{"-F", trial.Name()}, line.operands()...)
	return ssh.SettingsFor(ctx, slices.Concat(line.Before, line.After, last)...)
}

func isForSecondPass(directive Directive) bool {
	return directive.Name == "match" && slices.Contains(directive.Words, "final")
}

// ConfigDirectives lists all that ssh reads, given the file of its -F, which may be empty.
func (ssh Installation) ConfigDirectives(ctx context.Context, file string) ([]Directive, error) {
	config, err := ssh.configText(ctx, file)
	if err != nil {
		return nil, err
	}
	return Directives(config)
}

// configText returns the text of ssh's configuration, including the system's file if ssh would read it.
func (ssh Installation) configText(ctx context.Context, file string) (string, error) {
	if strings.EqualFold(file, "none") {
		return "", nil
	}
	if file != "" {
		return regularFile(file)
	}
	if ssh.home == "" {
		ssh.FindHome(ctx)
	}
	own, err := regularFile(ssh.Expand("~/.ssh/config"))
	return own + "\nHost *\nInclude " + safetext.QuoteSSH(ssh.systemConfig()) + "\n", err
}

func (ssh Installation) systemConfig() string {
	if ssh.OS == "windows" && !ssh.FromGit {
		return ssh.Spell(os.Getenv("ProgramData") + "/ssh/ssh_config")
	}
	return "/etc/ssh/ssh_config"
}

// regularFile reads no pipe, since that would take the text away from ssh.
func regularFile(path string) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return "", nil
	}
	content, err := bounded.ReadFile(path, MaxConfigSize)
	if errors.Is(err, bounded.ErrTooLarge) {
		return "", err
	}
	return string(content), nil
}
