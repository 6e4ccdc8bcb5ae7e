package gateway

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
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
		repeat(g.life.ctx, interval, run)
	}()
	select {
	case <-checked:
	case <-time.After(firstProbeWait):
	}
}

// repeat runs work after each interval, until the end of ctx.
func repeat(ctx context.Context, interval time.Duration, work func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			work()
		}
	}
}

// watchReadiness watches what every login needs. A rule's role is not among that: it is the
// same on every replica, so failing for it would stop the logins to all other accounts too.
func (g *Gateway) watchReadiness() {
	g.watch("audit log", quickProbeInterval, g.probeAuditLog)
	g.watch("budget", quickProbeInterval, g.probeBudget)
	g.watch("AWS credentials", slowProbeInterval, g.probeCredentials)
	go repeat(g.life.ctx, quickProbeInterval, g.auditLog.file.Recover)
}

// watchProcess watches what belongs to the whole process, and so to only one gateway in it.
func (g *Gateway) watchProcess() {
	g.watch("spool", slowProbeInterval, probeSpool)
	guard := newMemoryGuard(g.config.Load, g.limits.budget, g.logger)
	go repeat(g.life.ctx, memoryGuardInterval, guard.check)
}

func (g *Gateway) probeAuditLog() (string, error) {
	err := g.auditLog.file.Err()
	if err == nil {
		return "", nil
	}
	return "cannot write the audit log: " + withoutPath(err), err
}

func (g *Gateway) probeCredentials() (string, error) {
	ctx, cancel := context.WithTimeout(g.life.ctx, credentialsTimeout)
	defer cancel()
	config, err := g.cloud.configs.Config(ctx, target.Scope{})
	if err == nil && config.Credentials != nil {
		_, err = config.Credentials.Retrieve(ctx)
	}
	if err == nil || g.life.ended() {
		return "", nil
	}
	return "the gateway has no AWS credentials", errors.New(awsapi.Explain(err).Problem)
}

// spoolProbeSize is more than a file system keeps in an inode, so that the probe needs free blocks.
const spoolProbeSize = 64 << 10

func probeSpool() (string, error) {
	file, err := os.CreateTemp("", "ssm-gatewayd-probe-*")
	if err == nil {
		_, err = file.Write(make([]byte, spoolProbeSize))
		err = errors.Join(err, file.Close())
		_ = os.Remove(file.Name())
	}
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
