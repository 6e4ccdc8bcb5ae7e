// Command ssm-bondd runs on an instance, and joins several of a client's sessions into one stream.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/coreos/go-systemd/v22/activation"

	"github.com/ssm-proxy/ssm-proxy/internal/transport/bond"
	"github.com/ssm-proxy/ssm-proxy/internal/version"
)

// softMemoryLimit has the collector work harder before the daemon grows beyond it.
const softMemoryLimit = 256 << 20

func main() {
	listen := flag.String("listen", "127.0.0.1:922", "loopback `address` to listen on, unless systemd passes a socket")
	to := flag.String("to", "127.0.0.1:22", "`address` of sshd")
	outlive := flag.Bool("outlive-sessions", false,
		"let a bond go on after AWS has closed a session, whether for an administrator or at a time limit")
	showVersion := flag.Bool("version", false, "print the version")
	flag.Parse()
	if *showVersion {
		fmt.Println("ssm-bondd version", version.String())
		return
	}
	if err := run(*listen, *to, *outlive); err != nil {
		fmt.Fprintln(os.Stderr, "ssm-bondd:", err)
		os.Exit(1)
	}
}

func run(listen, to string, outliveSessions bool) error {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	}
	destination, err := netip.ParseAddrPort(to)
	if err != nil || destination.Port() == 0 {
		return fmt.Errorf("--to %q is not an IP address and port, such as 127.0.0.1:22", to)
	}
	listener, err := open(listen)
	if err != nil {
		return err
	}
	if listener.Addr().String() == destination.String() {
		return fmt.Errorf("--to %s is this daemon's own address", to)
	}

	debug.SetMemoryLimit(softMemoryLimit)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	logger.Info("listening", "address", listener.Addr(), "to", destination, "outlive_sessions", outliveSessions)
	server := &bond.Server{
		Dial:            bond.DialTCP(to),
		Port:            destination.Port(),
		Logger:          logger,
		OutliveSessions: outliveSessions,
	}
	server.Serve(ctx, listener)
	return nil
}

// open takes nothing but loopback, since anywhere else the daemon would open a way to sshd that
// no security group or sshd_config knows of.
func open(address string) (net.Listener, error) {
	inherited, err := activation.Listeners()
	switch {
	case err != nil:
		return nil, err
	case len(inherited) == 0:
		if err := checkLoopback(address); err != nil {
			return nil, err
		}
		return net.Listen("tcp", address)
	case len(inherited) > 1 || inherited[0] == nil:
		return nil, errors.New("systemd must pass exactly one stream socket")
	}
	return inherited[0], checkLoopback(inherited[0].Addr().String())
}

func checkLoopback(address string) error {
	if parsed, err := netip.ParseAddrPort(address); err != nil || !parsed.Addr().IsLoopback() {
		return fmt.Errorf("%q is not a loopback address and port, such as 127.0.0.1:922", address)
	}
	return nil
}
