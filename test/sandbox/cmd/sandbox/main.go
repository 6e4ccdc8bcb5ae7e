// Command sandbox runs the stand-in for AWS.
//
//	sandbox [flags]                  print its environment, and run until stopped
//	sandbox [flags] -- COMMAND ...   run COMMAND in its environment, then stop
//
// Besides the AWS settings, the environment has SANDBOX_INSTANCE (the first),
// SANDBOX_INSTANCES, SANDBOX_USER, SANDBOX_KNOWN_HOSTS and SANDBOX_PID.
//
// Without nss_wrapper, the instances' only user is the one who runs this.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/process"
)

func main() {
	process.Supervise()
	status, err := run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		status = max(status, 1)
	}
	os.Exit(status)
}

func run() (status int, err error) {
	var opts sandbox.Options
	instances := flag.Int("instances", 1, "number of instances, which are named from web-01 on")
	fleet := flag.Bool("fleet", false, "a company's instances in several accounts, with an SSO profile for each")
	flag.DurationVar(&opts.RTT, "rtt", 0, "round-trip time to AWS")
	flag.StringVar(&opts.Region, "region", sandbox.DefaultRegion, "region of the instances")
	flag.BoolVar(&opts.TLS, "tls", false, "serve TLS, and set AWS_CA_BUNDLE")
	flag.BoolVar(&opts.AllowUnsigned, "allow-unsigned", false,
		"accept unsigned websocket upgrades, as from older official plugins")
	flag.Uint64Var(&opts.Channel.Seed, "seed", 0, "seed of the agent's faults, and of the fleet")
	flag.IntVar(&opts.Channel.MaxPayload, "max-payload", 0, "drop the client's frames above this many `bytes`")
	flag.Parse()
	if *instances < 1 {
		return 2, errors.New("-instances must be at least 1")
	}
	opts.RealUser = !sandbox.CanMakeUpUsers()
	opts.Instances = make([]sandbox.InstanceSpec, *instances)
	for i := range opts.Instances {
		opts.Instances[i].Name = fmt.Sprintf("web-%02d", i+1)
	}
	if *fleet {
		opts.Instances = sandbox.MessyFleet(opts.Channel.Seed)
	}

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	box, err := sandbox.Start(opts)
	if err != nil {
		return 1, err
	}
	defer func() { err = errors.Join(err, box.Close()) }()

	extra, err := describe(box)
	if err != nil {
		return 1, err
	}
	if opts.TLS {
		extra = append(extra, "AWS_CA_BUNDLE="+box.CAFile())
	}
	var unset []string
	if *fleet {
		if err := box.WriteFleetConfig(); err != nil {
			return 1, err
		}
		unset = sandbox.FleetOverrides
		extra = append(extra, "AWS_PROFILE="+sandbox.FleetAccounts[0].Profile)
	}
	if flag.NArg() > 0 {
		return runCommand(flag.Args(), append(without(unset, box.Environ()), extra...), signals)
	}
	if err := printEnv(append(without(unset, box.Env()), extra...)); err != nil {
		return 1, err
	}
	<-signals
	return 0, nil
}

// without removes the named variables from env.
func without(names, env []string) []string {
	return slices.DeleteFunc(env, func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return slices.Contains(names, name)
	})
}

// describe returns the SANDBOX_ settings.
func describe(box *sandbox.Sandbox) ([]string, error) {
	// Starting one sshd now reports a missing tool as such, not as a refused port.
	if _, err := box.Instances()[0].SSHAddr(); err != nil {
		return nil, err
	}
	var ids []string
	var knownHosts []byte
	for _, instance := range box.Instances() {
		ids = append(ids, instance.ID())
		knownHosts = append(knownHosts, instance.KnownHosts()...)
	}
	path := filepath.Join(box.Home(), "known_hosts")
	return []string{
		"SANDBOX_INSTANCE=" + ids[0],
		"SANDBOX_INSTANCES=" + strings.Join(ids, " "),
		"SANDBOX_USER=" + box.Instances()[0].Spec().Users[0],
		"SANDBOX_KNOWN_HOSTS=" + path,
		"SANDBOX_PID=" + strconv.Itoa(os.Getpid()),
	}, os.WriteFile(path, knownHosts, 0o600)
}

// printEnv closes stdout afterwards, so that `eval "$(sandbox &)"` returns.
func printEnv(env []string) error {
	var script strings.Builder
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); sandbox.Interferes(name) && name != "HOME" {
			script.WriteString("unset " + shellQuote(name) + "\n")
		}
	}
	for _, setting := range env {
		name, value, _ := strings.Cut(setting, "=")
		script.WriteString("export " + name + "=" + shellQuote(value) + "\n")
	}
	_, err := os.Stdout.WriteString(script.String())
	return errors.Join(err, os.Stdout.Close())
}

func shellQuote(s string) string {
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

func runCommand(args, env []string, signals <-chan os.Signal) (int, error) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return 127, err
	}
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case sig := <-signals:
			_ = cmd.Process.Signal(sig) // It may have just exited.
		case err := <-done:
			var exit *exec.ExitError
			if !errors.As(err, &exit) {
				return 0, err
			}
			if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return 128 + int(status.Signal()), nil
			}
			return exit.ExitCode(), nil
		}
	}
}
