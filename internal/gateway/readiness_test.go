package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// wantReadiness first lets every probe run.
func (f *fixture) wantReadiness(status int, text string) {
	f.t.Helper()
	time.Sleep(slowProbeInterval)
	response := f.get("/readyz")
	equal(f.t, "status", response.Code, status)
	contains(f.t, response.Body.String(), text)
}

func TestAFullAuditDiskFailsReadinessUntilThereIsRoom(t *testing.T) {
	if _, err := os.Stat("/dev/full"); err != nil {
		tools.Lack(t, "this system has no /dev/full")
	}
	run(t, baseRules, func(t *testing.T, f *fixture) {
		must(t, os.Remove(f.auditPath()))
		must(t, os.Symlink("/dev/full", f.auditPath()))
		f.reload(baseRules)
		equal(t, "connected", isConnected(f.connect(webRoute, f.ann)), false)
		f.wantReadiness(http.StatusServiceUnavailable, "cannot write the audit log: no space left on device")

		must(t, os.Remove(f.auditPath()))
		f.reload(baseRules)
		f.wantReadiness(http.StatusOK, "ok")
		contains(t, f.last(audit.Failure).Reason, "events that may be missing")
	})
}

func TestReadinessFollowsTheCredentialsAndIsLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var present atomic.Bool
		provider := aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			if !present.Load() {
				return aws.Credentials{}, errors.New("the token file is missing")
			}
			return aws.Credentials{AccessKeyID: "fake", SecretAccessKey: "fake"}, nil
		})
		core, logs := observer.New(zap.InfoLevel)
		g := &Gateway{
			access: access.NewManager(access.Services{
				Cloud: &reach.Cloud{Configs: awsapi.Fixed(aws.Config{Credentials: provider})},
			}),
			ctx: t.Context(),
		}
		g.health.logger = zap.New(core)
		g.watch("AWS credentials", slowProbeInterval, g.probeCredentials)
		equal(t, "problem", g.health.current()[0], "the gateway has no AWS credentials")
		time.Sleep(time.Minute + time.Second)

		present.Store(true)
		time.Sleep(slowProbeInterval)
		equal(t, "problems", len(g.health.current()), 0)
		equal(t, "lines", logs.Len(), 2)
		contains(t, logs.All()[0].ContextMap()["error"].(string), "the token file is missing")
		equal(t, "message", logs.All()[1].Message, "recovered")
	})
}

func TestRejectedCredentialsFailReadinessButSilenceDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var answer error
		cfg, err := (&fixture{dir: "unused", ann: newSigner(), bob: newSigner(), ca: newSigner()}).parse(baseRules)
		must(t, err)
		cloud := &reach.Cloud{WhoAmI: func(context.Context, target.Scope) (string, error) { return ownAccount, answer }}
		g := &Gateway{access: access.NewManager(access.Services{Cloud: cloud}), ctx: t.Context()}
		g.config.Store(cfg)
		probe, rejection := g.acceptanceProbe(), &smithy.GenericAPIError{Code: "InvalidClientTokenId"}
		for i, step := range []struct {
			answer error
			ready  bool
		}{{context.DeadlineExceeded, true}, {rejection, false}, {context.DeadlineExceeded, false}, {nil, true}} {
			answer = step.answer
			problem, _ := probe()
			equal(t, fmt.Sprint("ready at step ", i), problem == "", step.ready)
		}
		equal(t, "account", cloud.OwnAccount(), ownAccount)
	})
}

func TestAnExhaustedBudgetFailsReadiness(t *testing.T) {
	run(t, baseRules+"limits: {spool: 16MiB}", func(t *testing.T, f *fixture) {
		pool := f.gateway.access.Limits.Budget
		first := pool.Open("first", nil)
		second := pool.Open("second", nil)
		must(t, first.ReserveSpool(8*mib))
		contains(t, first.ReserveSpool(1).Error(), "8 MiB for one user")
		f.wantReadiness(http.StatusOK, "ok")
		must(t, second.ReserveSpool(8*mib))
		f.wantReadiness(http.StatusServiceUnavailable, "spool budget is used up")
		first.Close()
		f.wantReadiness(http.StatusOK, "ok")

		second.Hold(1024 * mib)
		f.wantReadiness(http.StatusServiceUnavailable, "memory budget is used up")
		_, _ = f.tryConnect(webRoute, f.ann)
		contains(t, f.last(audit.Denial).Reason, "memory budget is used up")
		second.Close()
		f.wantReadiness(http.StatusOK, "ok")
		wantWorks(t, f.connect(webRoute, f.ann))
	})
}

func TestTheSpoolsFolderIsProbed(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "spool")
	t.Setenv("TMPDIR", folder)
	problem, _ := probeSpool()
	equal(t, "problem", problem, "cannot spool to the temporary folder: no such file or directory")

	must(t, os.Mkdir(folder, 0o700))
	problem, _ = probeSpool()
	equal(t, "problem", problem, "")
	must(t, os.Remove(folder)) // This fails if the probe has left a file.
}
