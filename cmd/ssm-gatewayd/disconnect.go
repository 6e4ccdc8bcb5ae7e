package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

const (
	// confirmTimeout is the 10 s in which a replica acts, and time for it to say so.
	confirmTimeout = 20 * time.Second
	confirmPoll    = 500 * time.Millisecond
)

// A disconnection is what the command did. Programs depend on these names.
type disconnection struct {
	User        string `json:"user"`
	SignIns     int    `json:"sign_ins"`
	Connections int    `json:"connections"`
	Replicas    int    `json:"replicas"`
	// Unconfirmed are the replicas on which the user may still be connected.
	Unconfirmed []string `json:"unconfirmed"`
	// Silent are the replicas that have stopped reporting, and had no connection of the user's then. They
	// are no failure, or every disconnection would fail for an hour after a crash.
	Silent []string `json:"silent,omitempty"`
	// StillListed says that the configuration has an entry by which the user can come back.
	StillListed bool `json:"still_listed"`
}

func newDisconnectCommand(file *configFile) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "disconnect USER",
		Short:   "End a user's connections and void their sign-ins, on every replica",
		Example: "  ssm-gatewayd disconnect ann@example.com",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, objects, err := file.openStore()
			if err != nil {
				return err
			}
			done, err := disconnect(cmd.Context(), cfg, objects, args[0])
			if done == nil {
				return err
			}
			return errors.Join(err, done.print(cmd.OutOrStdout(), asJSON), done.shortfall(cfg))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, for scripts")
	return cmd
}

// disconnect voids the sign-ins first, so that the user cannot come straight back. If that fails
// in part, their connections are ended all the same.
func disconnect(ctx context.Context, cfg *config.Config, objects store.Store, user string) (*disconnection, error) {
	signIns, voidErr := auth.VoidSignIns(ctx, objects, user)
	order, err := history.Give(ctx, objects, user)
	if err != nil {
		return nil, errors.Join(voidErr, fmt.Errorf("no connection was ended: %w", err))
	}

	deadline := time.Now().Add(confirmTimeout)
	tally, err := history.Count(ctx, objects, order)
	for (err != nil || len(tally.Waiting) > 0) && time.Now().Before(deadline) {
		if err := pace.Sleep(ctx, confirmPoll); err != nil {
			return nil, err
		}
		tally, err = history.Count(ctx, objects, order)
	}
	entry, isListed := cfg.Users[user]
	return &disconnection{
		User:        user,
		SignIns:     signIns,
		Connections: tally.Connections,
		Replicas:    tally.Confirmed,
		Unconfirmed: append(append([]string{}, tally.Waiting...), tally.DownWithUser...),
		Silent:      tally.DownWithoutUser,
		StillListed: isListed && (len(entry.Keys) > 0 || len(cfg.UserCAs) > 0),
	}, errors.Join(voidErr, err)
}

func (d *disconnection) print(out io.Writer, asJSON bool) error {
	if asJSON {
		return printJSON(out, d)
	}
	text := fmt.Sprintf("Ended %s of %s on %s, and voided %s.\n", countOf(d.Connections, "connection"),
		safetext.Printable(d.User), countOf(d.Replicas, "replica"), countOf(d.SignIns, "sign-in"))
	if len(d.Silent) > 0 {
		text += "These replicas have stopped reporting, and any that still runs may have a connection of theirs: " +
			strings.Join(d.Silent, ", ") + "\n"
	}
	if d.StillListed {
		text += "They are in the configuration's users, so they can connect again until you remove them.\n"
	}
	_, err := io.WriteString(out, text)
	return err
}

// shortfall keeps a mistyped name, or a replica that did not answer, from passing for success.
func (d *disconnection) shortfall(cfg *config.Config) error {
	_, isListed := cfg.Users[d.User]
	switch {
	case len(d.Unconfirmed) > 0:
		return &hint.Error{
			Problem: "these replicas have not confirmed it: " + strings.Join(d.Unconfirmed, ", "),
			Hint:    "Each has died, or cannot reach the store and will obey once it can. To be sure, stop them.",
		}
	case d.Replicas == 0 && d.SignIns == 0:
		return errNoReplica()
	case d.Connections == 0 && d.SignIns == 0 && !isListed:
		return &hint.Error{
			Problem: fmt.Sprintf("%q has no connection and no sign-in, and is not in the configuration", d.User),
			Hint:    "Check the name against `ssm-gatewayd connections` or `history`. Case counts.",
		}
	}
	return nil
}
