package operate

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

func (s shell) recording() *cobra.Command {
	var follow bool
	command := s.command("recording ID", "Write a session's recording as a cast for asciinema, or watch it",
		func(ctx context.Context, site *Site, args []string, asJSON bool) error {
			reader := recording.NewArchive(site.Records, nil).NewReader(ctx)
			id, err := reader.Resolve(ctx, args[0])
			if err != nil {
				return err
			}
			if err := site.Note(ctx, history.Order{Kind: audit.Read, Recording: id}); err != nil {
				return err
			}
			out := bufio.NewWriter(s.Out)
			var reading recording.Reading
			var lines *recording.Lines
			if follow {
				lines = s.linesFor(s.Out, asJSON)
				reading, err = reader.Follow(ctx, id, lines, func() bool { return isOpen(ctx, site, id) })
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
				s.warn("%s", warning)
			}
			return err
		})
	command.Long = command.Short + ".\n\n" +
		"ID is CONNECTION-CHANNEL, a connection that has one recording, or the audit log's field `recording`."
	command.Example = s.example("recording 5orqxqjssjucs3ua-1 >session.cast", "recording 5orqxqjssjucs3ua-1 --follow")
	command.Args = cobra.ExactArgs(1)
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

// isOpen reports whether a recording's connection may still be open.
func isOpen(ctx context.Context, site *Site, id string) bool {
	connection, _, _ := strings.Cut(id, "-")
	replicas, err := history.Replicas(ctx, site.Records)
	return err != nil || slices.ContainsFunc(replicas, func(replica history.Replica) bool {
		isIt := func(open history.Summary) bool { return open.Connection == connection }
		return !replica.IsSilent() && slices.ContainsFunc(replica.Open(), isIt)
	})
}
