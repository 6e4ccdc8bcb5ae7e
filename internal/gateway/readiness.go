package gateway

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const (
	// quickProbeInterval is for checks that cost nothing while all is well.
	quickProbeInterval = time.Second
	// slowProbeInterval is for checks that use the disk or the network. It is about a load balancer's own.
	slowProbeInterval = 5 * time.Second
	// firstProbeWait lets a healthy gateway be ready as soon as it listens, and holds no other up for long.
	firstProbeWait = 2 * time.Second
	// credentialsTimeout covers the SDK's retries.
	credentialsTimeout = 20 * time.Second
	// acceptanceInterval is how often AWS is asked whether it accepts the credentials, and acceptanceTimeout is
	// short, since a private network may have no way to STS.
	acceptanceInterval = 30 * time.Second
	acceptanceTimeout  = 4 * time.Second
	// memoryGuardInterval is too short for a fast network to fill the last eighth of 1 GiB.
	memoryGuardInterval = 250 * time.Millisecond
)

// A probe returns what is wrong with one part, or nothing. Anyone may read the problem, but the
// cause goes only to the log.
type probe func() (problem string, cause error)

// watch keeps a part's health up to date until the gateway stops. It returns once the first
// result is in, or is overdue.
func (g *Gateway) watch(part string, interval time.Duration, check probe) {
	g.health.set(part, "the first check of the "+part+" has not finished")
	checked := make(chan struct{})
	run := func() {
		problem, cause := check()
		g.health.report(part, problem, zap.Error(cause))
	}
	go func() {
		run()
		close(checked)
		every(g.ctx, interval, run)
	}()
	select {
	case <-checked:
	case <-time.After(firstProbeWait):
	}
}

// watchReadiness watches what every login needs. A rule's role is not among that: it is the
// same on every replica, so failing for it would stop the logins to all other accounts too.
func (g *Gateway) watchReadiness() {
	g.watch("audit log", quickProbeInterval, g.probeAuditLog)
	g.watch("budget", quickProbeInterval, g.probeBudget)
	g.watch("AWS credentials", slowProbeInterval, g.probeCredentials)
	g.watch("answer of AWS", acceptanceInterval, g.acceptanceProbe())
	g.watch("recordings", quickProbeInterval, g.probeRecordings)
	go every(g.ctx, quickProbeInterval, g.access.Audit.Recover)
}

// watchProcess watches what belongs to the whole process, and so to only one gateway in it.
func (g *Gateway) watchProcess() {
	g.watch("spool", slowProbeInterval, probeSpool)
	go every(g.ctx, memoryGuardInterval, func() { g.access.Limits.GuardMemory(limits.LiveMemory, g.logger) })
}

func (g *Gateway) probeAuditLog() (string, error) {
	err := g.access.Audit.Err()
	if err == nil {
		return "", nil
	}
	return "cannot write the audit log: " + withoutPath(err), err
}

func (g *Gateway) probeCredentials() (string, error) {
	ctx, cancel := context.WithTimeout(g.ctx, credentialsTimeout)
	defer cancel()
	config, err := g.access.Cloud.Configs.Config(ctx, target.Scope{})
	if err == nil && config.Credentials != nil {
		_, err = config.Credentials.Retrieve(ctx)
	}
	if err == nil || g.ctx.Err() != nil {
		return "", nil
	}
	return "the gateway has no AWS credentials", errors.New(awsapi.Explain(err).Problem)
}

// acceptanceProbe keeps its last verdict while AWS gives none.
func (g *Gateway) acceptanceProbe() probe {
	var rejection error
	return func() (string, error) {
		ctx, cancel := context.WithTimeout(g.ctx, acceptanceTimeout)
		defer cancel()
		if err := g.access.Cloud.CheckCredentials(ctx, g.config.Load()); err == nil || errors.Is(err, reach.ErrRejected) {
			rejection = err
		}
		if rejection != nil {
			return reach.ErrRejected.Error(), rejection
		}
		return "", nil
	}
}

func probeSpool() (string, error) {
	err := statedir.Probe(os.TempDir())
	if err == nil {
		return "", nil
	}
	return "cannot spool to the temporary folder: " + withoutPath(err), err
}

func withoutPath(err error) string {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err.Error()
	}
	return err.Error()
}

func (g *Gateway) probeBudget() (string, error) {
	if err := g.access.Limits.Budget.Exhausted(); err != nil {
		return err.Error(), nil
	}
	return "", nil
}

// probeRecordings leaves out a store that is merely down, and one user's full share of the spool.
// In both cases the others can still log in.
func (g *Gateway) probeRecordings() (string, error) {
	if !g.config.Load().Records() {
		return "", nil
	}
	err := g.access.Archive.Probe()
	if err == nil {
		return "", nil
	}
	return "cannot record: " + withoutPath(err), err
}
