package operate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

const (
	// confirmTimeout is the 10 s in which a replica acts, and time for it to say so.
	confirmTimeout = 20 * time.Second
	confirmPoll    = 500 * time.Millisecond
)

// A Disconnection is what the command did. Programs depend on these names.
type Disconnection struct {
	User        string `json:"user"`
	SignIns     int    `json:"sign_ins"`
	Connections int    `json:"connections"`
	Replicas    int    `json:"replicas"`
	// Unconfirmed are the replicas on which the user may still be connected.
	Unconfirmed []string `json:"unconfirmed"`
	// Silent are the replicas that have stopped reporting, and had no connection of the user's then. They
	// are no failure, or every disconnection would fail for an hour after a crash.
	Silent []string `json:"silent,omitempty"`
	// Stale are the replicas that are not known to run the file, and so may let the user back in.
	Stale []string `json:"stale,omitempty"`
	// StillListed says that the configuration has, or may have, an entry by which the user can come back.
	StillListed bool `json:"still_listed"`

	hasMistake bool // in the file
}

func (s shell) disconnect() *cobra.Command {
	var connection string
	command := s.command("disconnect USER", "End a user's connections and sign-ins, on every replica",
		func(ctx context.Context, site *Site, args []string, asJSON bool) error {
			done, err := site.Disconnect(ctx, args[0], connection)
			if done == nil {
				return err
			}
			if asJSON {
				return errors.Join(err, PrintJSON(s.Out, done))
			}
			_, printErr := io.WriteString(s.Out, done.String())
			return errors.Join(err, printErr)
		})
	command.Example = s.example("disconnect ann@example.com", "disconnect ann --connection 5orqxqjssjucs3ua")
	command.Args = usage.Arguments(1, 1)
	command.Flags().Var(nonEmpty{&connection}, "connection", "end only the connection with this `id`, and void nothing")
	return command
}

// Disconnect ends one of a user's connections or, if that is empty, all of them and their sign-ins. It may return
// what it did along with an error.
func (site *Site) Disconnect(ctx context.Context, user, connection string) (*Disconnection, error) {
	if !policy.IsName(user) {
		return nil, fmt.Errorf("%.80q is not a user's name", user)
	}
	order := history.Order{Kind: audit.End, User: user, Connection: connection, By: site.By}
	var signIns int
	var voidErr error
	if connection == "" {
		// The sign-ins go first, so that the user cannot come straight back. If that fails in part, their connections
		// are ended all the same.
		order.Kind = audit.Disconnect
		signIns, voidErr = auth.VoidSignIns(ctx, site.Records.Shared, user)
	}
	order, err := history.Orders.Give(ctx, site.Records.Shared, order)
	if err != nil {
		return nil, errors.Join(voidErr, fmt.Errorf("no connection was ended: %w", err))
	}

	deadline := time.Now().Add(confirmTimeout)
	replicas, err := history.Replicas(ctx, site.Records)
	if errors.Is(err, signed.ErrNoKeys) {
		return nil, errors.Join(voidErr, errors.New("the order has been given, but cannot be confirmed"), err)
	}
	for (err != nil || len(history.Count(replicas, order).Waiting) > 0) && time.Now().Before(deadline) {
		if err := pace.Sleep(ctx, confirmPoll); err != nil {
			return nil, err
		}
		replicas, err = history.Replicas(ctx, site.Records)
	}
	tally := history.Count(replicas, order)
	done := &Disconnection{
		User:        user,
		SignIns:     signIns,
		Connections: tally.Connections,
		Replicas:    tally.Confirmed,
		Unconfirmed: append(append([]string{}, tally.Waiting...), tally.DownWithUser...),
		Silent:      tally.DownWithoutUser,
		Stale:       site.warnOfStale(replicas),
		StillListed: site.Mistake != nil || site.Config.StillAdmits(user, time.Now()),
		hasMistake:  site.Mistake != nil,
	}
	return done, errors.Join(voidErr, err, done.shortfall(site, connection))
}

// String has a line for each thing that the operator should know.
func (d *Disconnection) String() string {
	text := fmt.Sprintf("Ended %s of %s on %s, and voided %s.\n", countOf(d.Connections, "connection"),
		safetext.Printable(d.User), countOf(d.Replicas, "replica"), countOf(d.SignIns, "sign-in"))
	if len(d.Silent) > 0 {
		text += "These replicas have stopped reporting, and any that still runs may have a connection of theirs: " +
			strings.Join(d.Silent, ", ") + "\n"
	}
	switch {
	case d.hasMistake || len(d.Stale) > 0:
		text += "The file is not in force on every replica, so they may be able to connect again. See `status`.\n"
	case d.StillListed:
		text += "The configuration still names them, so they can connect again until you remove them.\n"
	}
	return text
}

// shortfall keeps a mistyped name, or a replica that did not answer, from passing for success.
func (d *Disconnection) shortfall(site *Site, connection string) error {
	isListed := site.Config.IsUser(d.User) || site.Mistake == nil && d.StillListed
	switch {
	case len(d.Unconfirmed) > 0:
		return &hint.Error{
			Problem: "these replicas have not confirmed it: " + strings.Join(d.Unconfirmed, ", "),
			Hint:    "Each has died, or cannot reach the store and will obey once it can. To be sure, stop them.",
		}
	case d.Replicas == 0 && d.SignIns == 0:
		return errNoReplica
	case d.Connections == 0 && connection != "":
		return fmt.Errorf("%q has no open connection %.40q", d.User, connection)
	case d.Connections == 0 && d.SignIns == 0 && !isListed:
		return &hint.Error{
			Problem: fmt.Sprintf("%q has no connection and no sign-in, and is not known to be in the configuration", d.User),
			Hint:    "Check the name against `ssm-gatewayd connections` or `history`. Case counts.",
		}
	}
	return nil
}
