package operate

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

func (s shell) recording() *cobra.Command {
	var follow bool
	command := s.command("recording ID", "Write a recording as a cast for asciinema, or watch it",
		func(ctx context.Context, site *Site, args []string, asJSON bool) error {
			reader := recording.NewArchive(site.Records, nil).NewReader(ctx)
			id, err := reader.Resolve(ctx, args[0])
			if err != nil {
				return err
			}
			if err := site.BeginReading(ctx, id, follow); err != nil {
				return err
			}
			out := bufio.NewWriter(s.Out)
			var reading recording.Reading
			var lines *recording.Lines
			if follow {
				lines = s.linesFor(s.Out, asJSON)
				reading, err = site.Follow(ctx, id, lines)
			} else {
				lines = s.linesFor(out, true)
				reading, err = reader.Read(ctx, id, lines)
			}
			if err != nil && reading.Bytes == 0 {
				return err
			}
			if err == nil && reading.Seal != nil && !reading.Seal.Ended {
				err = checkEnd(ctx, site, reading)
			}
			torn, endErr := lines.End()
			err = errors.Join(err, endErr, out.Flush())
			for _, warning := range append(reading.Warnings, torn...) {
				site.warn("%s", warning)
			}
			return err
		})
	command.Long = command.Short + ".\n\n" +
		"ID is CONNECTION-CHANNEL, a connection that has one recording, or the audit\nlog's field `recording`."
	command.Example = s.example("recording 5orqxqjssjucs3ua-1 >session.cast", "recording 5orqxqjssjucs3ua-1 --follow")
	command.Args = usage.Arguments(1, 1)
	command.Flags().BoolVar(&follow, "follow", false, "go on until the session ends; on a terminal, show its output")
	command.Flags().Lookup("json").Usage = "with --follow, write the cast on a terminal too"
	return command
}

func (s shell) linesFor(out io.Writer, asCast bool) *recording.Lines {
	switch {
	case !s.OutIsTerminal:
		return recording.Playable(out)
	case !asCast:
		return recording.Watchable(out)
	}
	return &recording.Lines{Visit: func(line []byte) error {
		_, err := io.WriteString(out, safetext.EscapeJSON(string(line)))
		return err
	}}
}

// checkEnd asks the history whether a recording that has no end should have one.
func checkEnd(ctx context.Context, site *Site, reading recording.Reading) (fault error) {
	connection, _, _ := strings.Cut(reading.Seal.ID, "-")
	_, err := history.Scan(ctx, site.Records, reading.Seal.Time, func(batch history.Batch, _ int) {
		for _, summary := range batch.Connections {
			if summary.Connection == connection && summary.EndedInOrder() && !summary.Unsigned {
				fault = reading.CheckEnd(summary.Ended)
			}
		}
	})
	return errors.Join(fault, err)
}

const reportTries = int(2 * history.PollInterval / confirmPoll)

// BeginReading audits the reading of a recording. With tell, it also has the user told if the session is still running,
// and fails unless their replica confirms that.
func (site *Site) BeginReading(ctx context.Context, id string, tell bool) error {
	if err := site.Note(ctx, history.Order{Kind: audit.Read, Recording: id}); err != nil || !tell {
		return err
	}
	seal, _ := recording.NewArchive(site.Records, nil).NewReader(ctx).Seal(ctx, id)
	if seal != nil && seal.Ended {
		return nil
	}
	open, err := site.connectionOf(ctx, id)
	// A replica reports a new connection only at its next poll.
	for tries := 0; open == nil && err == nil && seal != nil && tries < reportTries; tries++ {
		if err = pace.Sleep(ctx, confirmPoll); err == nil {
			open, err = site.connectionOf(ctx, id)
		}
	}
	if open == nil {
		return err
	}
	if site.Remote && site.By == open.User {
		return nil
	}
	notice := history.Order{Kind: audit.Watch, By: site.By, User: open.User, Connection: open.Connection, Recording: id}
	if notice, err = history.Notices.Give(ctx, site.Records.Shared, notice); err != nil {
		return err
	}
	for deadline := time.Now().Add(confirmTimeout); time.Now().Before(deadline); {
		if err := pace.Sleep(ctx, confirmPoll); err != nil {
			return err
		}
		replicas, err := history.Replicas(ctx, site.Records)
		if history.Count(replicas, notice).Confirmed > 0 || err == nil && openIn(replicas, id) == nil {
			return nil
		}
	}
	return fmt.Errorf("replica %s has not confirmed that the user is told, so the session cannot be watched", open.Replica)
}

// Follow reads a recording until its session ends.
func (site *Site) Follow(ctx context.Context, id string, to *recording.Lines) (recording.Reading, error) {
	return recording.NewArchive(site.Records, nil).NewReader(ctx).Follow(ctx, id, to, func() bool {
		open, err := site.connectionOf(ctx, id)
		return open != nil || err != nil
	})
}

// connectionOf returns nil unless a recording's connection is open.
func (site *Site) connectionOf(ctx context.Context, id string) (*history.Summary, error) {
	replicas, err := history.Replicas(ctx, site.Records)
	return openIn(replicas, id), err
}

func openIn(replicas []history.Replica, id string) *history.Summary {
	connection, _, _ := strings.Cut(id, "-")
	for _, replica := range replicas {
		for _, open := range replica.Open() {
			if open.Connection == connection && !replica.IsSilent() {
				return &open
			}
		}
	}
	return nil
}

// CheckRecording reads the whole of one of a connection's recordings, and holds it against its seal. The summary is
// zero if the history has none. It returns what is not proved, though no fault.
func (site *Site) CheckRecording(ctx context.Context, id string, of history.Summary) (warnings []string, _ error) {
	reading, err := recording.NewArchive(site.Records, nil).NewReader(ctx).Read(ctx, id, io.Discard)
	if errors.As(err, new(recording.ExpiredError)) {
		return []string{err.Error()}, nil
	}
	if err == nil && of.EndedInOrder() {
		err = reading.CheckEnd(of.Ended)
	}
	switch isListed := of.Connection != ""; {
	case err != nil:
	case reading.Seal == nil && isListed && !of.Unsigned:
		err = signed.Fault{Name: "recording " + id, Problem: "has lost its seal"}
	case reading.Seal != nil && !isListed:
		err = signed.Fault{Name: "recording " + id, Problem: "is of a connection that the history lacks"}
	}
	return reading.Warnings, err
}
