package gateway

import (
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
)

func TestALoginPassesStreamsAndStatus(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		client := f.connect(webRoute, f.ann)
		// This is more than SSH's window, so that both directions must flow at once.
		input := strings.Repeat("0123456789abcdef", 200_000)
		if execute(client, "cat", input) != (result{stdout: input}) {
			t.Error("cat did not return its input")
		}
		equal(t, "result", execute(client, "nonsense", ""), result{stderr: "not found", status: 127})
	})
}

func TestEachConnectionHasOneLoginOfItsOwn(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		f.aws.dialDelay = time.Second
		client := f.connect(webRoute, f.ann)
		var opening sync.WaitGroup
		for range 5 {
			opening.Go(func() {
				if _, err := client.NewSession(); err != nil {
					t.Error(err)
				}
			})
		}
		opening.Wait()
		equal(t, "sessions", len(f.aws.calls().streams), 1)

		wantWorks(t, f.connect(webRoute, f.ann))
		equal(t, "sessions", len(f.aws.calls().streams), 2)
	})
}

func TestALoginOutlastsThrottlingThatOutlastsTheKey(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		f.aws.dialDelay = 68 * time.Second
		wantWorks(t, f.connect(webRoute, f.ann))
		equal(t, "pushes", len(f.aws.calls().pushes), 2)
	})
}

func TestASessionThatNeverOpensFailsTheLogin(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		f.aws.dialDelay = time.Hour
		began := time.Now()
		ran := execute(f.connect(webRoute, f.ann), "echo hello", "")
		contains(t, ran.stderr, "cannot log in to the instance")
		equal(t, "wait", time.Since(began), limits.OpenTimeout)
	})
}

func TestALoginReachesAServerWithFewAlgorithms(t *testing.T) {
	for name, algorithms := range map[string]ssh.Config{
		"AES-CTR":        {Ciphers: []string{ssh.CipherAES256CTR}, MACs: []string{ssh.HMACSHA256}},
		"Diffie-Hellman": {KeyExchanges: []string{ssh.KeyExchangeDH14SHA256}},
		"group exchange": {KeyExchanges: []string{ssh.KeyExchangeDHGEXSHA256}},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, baseRules, func(t *testing.T, f *fixture) {
				f.aws.algorithms = algorithms
				wantWorks(t, f.connect(webRoute, f.ann))
			})
		})
	}
}

func TestAChangedHostKeyIsFatal(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		wantWorks(t, f.connect(webRoute, f.ann))
		f.aws.hostKey = newSigner()
		equal(t, "status", execute(f.connect(webRoute, f.ann), "echo hello", "").status, 255)
		contains(t, f.last(audit.Failure).Reason, "host key")
		equal(t, "commands", len(f.aws.calls().commands), 1)
	})
}

func TestLosingTheInstanceEndsTheConnection(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		client := f.connect(webRoute, f.ann)
		f.startCat(client)
		must(t, f.aws.calls().streams[0].far.Reset())
		time.Sleep(lostInstanceGrace)
		equal(t, "connected", isConnected(client), false)
		contains(t, f.last(audit.Close).Reason, "lost the instance")
	})
}

func TestASessionThatNeverStartsIsClosed(t *testing.T) {
	run(t, baseRules, func(_ *testing.T, f *fixture) {
		client := f.connect(webRoute, f.ann)
		f.session(client)
		f.startCat(client)
		f.wantMetric("channels 2")
		time.Sleep(sshconn.StartTimeout)
		f.wantMetric("channels 1")
	})
}
