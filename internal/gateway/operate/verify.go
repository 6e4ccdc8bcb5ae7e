package operate

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/verify"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

func (s shell) verify() *cobra.Command {
	var options verify.Options
	var storeOnly bool
	command := s.command("verify", "Check that no record was edited, removed, moved or cut short",
		func(ctx context.Context, site *Site, args []string, asJSON bool) error {
			if len(args) > 0 && len(options.Logs) == 0 {
				return errors.New("give each file after --audit")
			}
			options.Logs = append(options.Logs, args...) // A shell has expanded --audit *.jsonl.
			if err := chooseLogs(&options, site, storeOnly); err != nil {
				return err
			}
			if len(site.Records.Keys.Trusted()) == 0 {
				return signed.ErrNoKeys
			}
			var clearProgress func()
			options.Progress, clearProgress = s.progress()
			report, err := verify.Run(ctx, site.Records, options)
			clearProgress()
			if err != nil {
				return err
			}
			if len(report.Faults) > 0 {
				err = fmt.Errorf("the records do not verify: %s", countOf(len(report.Faults), "fault"))
			}
			if asJSON {
				return errors.Join(PrintJSON(s.Out, report), err)
			}
			return errors.Join(printReport(s.Out, report), err)
		})
	command.Example = s.example("verify", "verify --audit one.jsonl --audit two.jsonl.gz --all-replicas")
	command.Args = cobra.ArbitraryArgs
	flags := command.Flags()
	flags.StringArrayVar(&options.Logs, "audit", nil, "check this `file` of an audit log, and not the configured one")
	flags.BoolVar(&options.AllChains, "all-replicas", false, "fail unless the files have every replica's log")
	flags.Var(moment{&options.Since, false}, "since", "allow for logs from before this `time` having been deleted")
	flags.BoolVar(&storeOnly, "store-only", false, "check no audit log")
	command.MarkFlagsMutuallyExclusive("store-only", "audit")
	command.MarkFlagsMutuallyExclusive("store-only", "all-replicas")
	return command
}

func chooseLogs(options *verify.Options, site *Site, storeOnly bool) (err error) {
	cfg := site.Config
	switch {
	case storeOnly:
		return nil
	case len(options.Logs) > 0 && site.Remote:
		return errors.New("--audit names the gateway's files, and so is not for ssh")
	case len(options.Logs) > 0:
		for _, path := range options.Logs {
			_, statErr := os.Stat(path)
			err = errors.Join(err, statErr)
		}
		return err
	case cfg.AuditLog != "-":
		options.Own = audit.OwnChains(cfg.StateDir, cfg.AuditLog)
		if options.Logs, err = audit.WithRotated(cfg.AuditLog); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if len(options.Logs)+len(options.Own) > 0 {
		return nil
	}
	where := cfg.AuditLog + " is not here"
	if cfg.AuditLog == "-" {
		where = "the gateway writes it to its standard output"
	}
	return &hint.Error{
		Problem: "there is no audit log to check: " + where,
		Hint:    "Give each file with --audit, or give --store-only.",
	}
}

func printReport(to io.Writer, r verify.Report) error {
	out := bufio.NewWriter(to)
	for _, note := range r.Notes {
		_, _ = fmt.Fprintln(out, "note: ", safetext.Printable(note))
	}
	for _, fault := range r.Faults {
		_, _ = fmt.Fprintln(out, "FAULT:", safetext.Printable(fault))
	}
	if r.Omitted > 0 {
		_, _ = fmt.Fprintf(out, "%d more lines are left out.\n", r.Omitted)
	}
	_, _ = fmt.Fprintf(out, "Checked %s, %s, %s, %s, %s and %s.\n", countOf(r.Pins, "pin"), countOf(r.SignIns, "sign-in"),
		countOf(r.Batches, "history file"), countOf(r.Recordings, "recording"), countOf(r.Configurations, "configuration"),
		countOf(r.AuditLines, "audit line"))
	if r.Unsigned > 0 {
		_, _ = fmt.Fprintf(out, "Records and lines that are from before signing, and so unsigned: %d.\n", r.Unsigned)
	}
	return out.Flush()
}
