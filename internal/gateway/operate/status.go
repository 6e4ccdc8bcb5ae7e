package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// A ReplicaStatus is one row of status. Programs depend on these names.
type ReplicaStatus struct {
	Replica string    `json:"replica"`
	Updated time.Time `json:"updated"`
	history.ConfigStatus
	Connections int `json:"connections"`
	// Problem says why the replica is not known to run the file. It is empty if it is.
	Problem string `json:"problem,omitempty"`
}

// digestLength is enough to tell files apart by eye.
const digestLength = 12

func shortDigest(digest string) string { return digest[:min(len(digest), digestLength)] }

var statusColumns = []column[ReplicaStatus]{
	{"REPLICA", func(r ReplicaStatus) string { return r.Replica }},
	{"CONFIGURATION", func(r ReplicaStatus) string { return shortDigest(r.Digest) }},
	{"SINCE", func(r ReplicaStatus) string { return formatTime(r.Since) }},
	{"CONNECTIONS", func(r ReplicaStatus) string { return fmt.Sprint(r.Connections) }},
	{"STATE", func(r ReplicaStatus) string { return cmp.Or(r.Problem, "runs the file") }},
}

// file returns the file as it is now, and why no replica can load it.
func (site *Site) file() (_ config.File, mistake error) {
	if !site.Remote || site.Config.File.Path == "" {
		return site.Config.File, site.Mistake
	}
	// The gateway's own configuration is the one that it runs, which may not be the file's.
	cfg, mistake, err := config.LoadForOperator(site.Config.File.Path)
	if err != nil {
		return config.File{}, err
	}
	return cfg.File, mistake
}

func problemOf(replica history.Replica, shared string) string {
	var problems []string
	switch {
	case replica.IsSilent():
		problems = append(problems, "has not reported since "+formatTime(replica.Updated))
	case replica.Config.Digest == "":
		problems = append(problems, "is too old to say what it runs")
	case replica.Config.Shared != shared:
		problems = append(problems, "runs another configuration than the file")
	case len(replica.Config.NeedsRestart) > 0:
		problems = append(problems, "needs a restart for "+strings.Join(replica.Config.NeedsRestart, ", "))
	}
	if replica.Config.ReloadError != "" {
		problems = append(problems, "its last reload failed: "+replica.Config.ReloadError)
	}
	return strings.Join(problems, "; ")
}

// warnOfStale names, and returns, the replicas that report but are not known to run the file.
func (site *Site) warnOfStale(replicas []history.Replica) (stale []string) {
	file, _ := site.file()
	shared := file.Shared()
	for _, replica := range replicas {
		if problem := problemOf(replica, shared); problem != "" && !replica.IsSilent() {
			site.warn("replica %s: %s", replica.Name, problem)
			stale = append(stale, replica.Name)
		}
	}
	return stale
}

func (s shell) status() *cobra.Command {
	var wait time.Duration
	command := s.command("status", "Show whether every replica runs the configuration in the file",
		func(ctx context.Context, site *Site, _ []string, asJSON bool) error {
			deadline := time.Now().Add(wait)
			rows, err := site.Status(ctx)
			for err != nil && time.Now().Before(deadline) && pace.Sleep(ctx, confirmPoll) == nil {
				rows, err = site.Status(ctx)
			}
			if len(rows) == 0 {
				return err
			}
			return errors.Join(printRows(s.Out, rows, asJSON, statusColumns), err)
		})
	command.Example = s.example("status --wait 30s")
	command.Flags().DurationVar(&wait, "wait", 0, "give the replicas this `duration` to take a change")
	return command
}

// Status fails unless every replica runs the file.
func (site *Site) Status(ctx context.Context) (rows []ReplicaStatus, _ error) {
	file, mistake := site.file()
	shared := file.Shared()
	replicas, err := history.Replicas(ctx, site.Records)
	if len(replicas) == 0 {
		return nil, errors.Join(mistake, cmp.Or(err, errNoReplica))
	}
	unconfirmed := 0
	for _, replica := range replicas {
		row := ReplicaStatus{replica.Name, replica.Updated, replica.Config, len(replica.Open()), problemOf(replica, shared)}
		rows = append(rows, row)
		if row.Problem != "" {
			unconfirmed++
		}
	}
	if unconfirmed > 0 {
		err = errors.Join(err, &hint.Error{
			Problem: fmt.Sprintf("the file, %s, is not confirmed on %d of %s",
				cmp.Or(shortDigest(file.Digest), "which cannot be read"), unconfirmed, countOf(len(replicas), "replica")),
			Hint: "What the file takes away may still be allowed there. A change takes up to 6 seconds; --wait allows for that.",
		})
	}
	return rows, errors.Join(mistake, err)
}

// errNoReplica keeps the wrong configuration from passing for a gateway that nobody uses.
var errNoReplica error = &hint.Error{
	Problem: "no replica is reporting to this store",
	Hint:    "Check that the gateway is running, and that --config names its file.",
}
