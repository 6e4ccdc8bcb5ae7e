package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/s3server"
)

// TestGatewayStoreInS3 shares one S3 server, which is slow to start, and so runs its parts in turn.
func TestGatewayStoreInS3(t *testing.T) {
	t.Parallel()
	server := s3server.Start(t)
	for name, part := range map[string]func(bucketRig){
		"pins":     testReplicasSharePins,
		"crash":    testARecordingSurvivesAKill,
		"outage":   testRecordingsInAnOutage,
		"migrate":  testAFolderInUseMovesIntoTheBucket,
		"policies": testTheGatewayKeepsToItsPolicies,
		"refusal":  testABucketThatCannotWorkStopsTheStart,
	} {
		t.Run(name, func(t *testing.T) {
			defer server.Restore()
			r := rig.New(t, teamFleet)
			r.Setenv("AWS_ENDPOINT_URL_S3", server.URL)
			r.Key("host_key")
			part(bucketRig{r, server, "s3://" + s3server.Bucket + "/" + name})
		})
	}
}

type bucketRig struct {
	*rig.Rig
	s3    *s3server.Server
	store string
}

// replica prepares a gateway with a state folder of its own. ops1 and ops2 have recorded logins.
func (b bucketRig) replica(name, settings string) *rig.Gateway {
	users := teamUsers + "\n  ops2: {keys: [<ops2>], groups: [ops]}"
	paths := "\nstate_dir: " + b.Path(name) + "\nhost_key: " + b.Path("host_key") + "\nstore: " + b.store + "\n"
	return b.NewGateway(name, users+teamRules+paths+settings)
}

func (b bucketRig) ssh(g *rig.Gateway, user, command string) *rig.Command {
	b.PointAt(g.Address)
	return g.As(user, "ssh", "-oLogLevel=ERROR", webLogin, command)
}

func (b bucketRig) refused(command *rig.Command, reason string) {
	b.T.Helper()
	if result := command.Run(); result.Code == 0 || !strings.Contains(result.Stderr, reason) {
		b.T.Errorf("got %+v, want a failure with %q", result, reason)
	}
}

// play returns what asciinema shows of a cast.
func (b bucketRig) play(cast string) string {
	player := b.Command("asciinema", "cat", b.Write("played.cast", cast)).With("LC_ALL=C.UTF-8")
	player.StartOnTerminal(new(rig.Output))
	return player.OK()
}

func (b bucketRig) awaitUploads(g *rig.Gateway) {
	rig.Await(b.T, "the uploads", func() bool { return g.Metric("ssm_gatewayd_recording_spool_bytes") == 0 })
}

func testReplicasSharePins(b bucketRig) {
	b.Instance.SetConsoleOutput("")
	one := b.replica("one", "").Serve()
	b.ssh(one, "ops1", "true").OK()

	b.s3.Cut()
	two := b.replica("two", "").Serve()
	b.ssh(one, "ops1", "true").OK()
	b.refused(b.ssh(two, "ops1", "true"), "cannot log in")
	two.Out.Await(b.T, "the store is out of reach")
	if err := b.Instance.ReplaceHostKeys(); err != nil {
		b.T.Fatal(err)
	}
	b.refused(b.ssh(one, "ops1", "true"), "pinned")

	b.s3.Restore()
	b.refused(b.ssh(two, "ops1", "true"), "pinned")
	two.Operate("forget", b.Instance.ID()).OK()
	b.ssh(one, "ops1", "true").OK()
}

func testARecordingSurvivesAKill(b bucketRig) {
	g := b.replica("one", "").Serve()
	elsewhere := b.replica("two", "")
	client := b.ssh(g, "ops1", "echo é before the crash; cat")
	input := client.StartPiped()
	defer func() { _ = input.Close() }()
	client.Out.Await(b.T, "crash\n")
	g.Signal(syscall.SIGKILL)
	g.Wait()
	client.Wait()
	started := g.Event(audit.Channel, 0)
	rig.Same(b.T, started.Recording, b.store+"/recordings/"+started.Connection+"-1/")
	rig.Contains(b.T, g.Operate("recording", started.Recording).Run().Stdout, "before the crash")

	b.replica("one", "").Serve()
	var fetched rig.Result
	rig.Await(b.T, "the upload", func() bool {
		fetched = elsewhere.Operate("recording", started.Connection).Run()
		return strings.Contains(fetched.Stdout, `crash\n`)
	})
	rig.Same(b.T, b.play(fetched.Stdout), "é before the crash\n")
	rig.Contains(b.T, fetched.Stderr, "cut short")
	// A process that is killed ends no session. AWS does that after its idle timeout.
	b.Sessions()[0].Close("idle")
}

func testRecordingsInAnOutage(b bucketRig) {
	g := b.replica("one", "recordings: {spool: 2MiB, spool_per_user: 1MiB}").Serve()
	b.ssh(g, "ops1", "true").OK()
	b.awaitUploads(g)
	readiness := func() int {
		status, _ := g.Get("/readyz")
		return status
	}

	b.s3.Cut()
	// A NUL takes six bytes in a cast. A session that meets the cap waits there for room.
	fill := func(user string, spooled float64) *rig.Command {
		client := b.ssh(g, user, "head -c 300000 /dev/zero").Start()
		rig.Await(b.T, "a full spool", func() bool { return g.Metric("ssm_gatewayd_recording_spool_bytes") >= spooled })
		return client
	}
	first := fill("ops1", 1<<20)
	b.refused(b.ssh(g, "ops1", "touch ran"), "too many of your recordings are waiting")
	rig.Same(b.T, b.ssh(g, "ops2", "echo unaffected").OK(), "unaffected\n")
	rig.Same(b.T, readiness(), http.StatusOK)
	second := fill("ops2", 2<<20)
	rig.Await(b.T, "the gateway not to be ready", func() bool { return readiness() == http.StatusServiceUnavailable })
	rig.Same(b.T, rig.Exists(b.RemotePath("ran")), false)

	b.s3.Restore()
	output := strings.Repeat("\x00", 300000)
	rig.Same(b.T, first.Wait().Stdout, output)
	rig.Same(b.T, second.Wait().Stdout, output)
	rig.Await(b.T, "the gateway to be ready", func() bool { return readiness() == http.StatusOK })
	g.Signal(syscall.SIGTERM)
	g.Wait()
	fetched := b.replica("two", "").Operate("recording", g.Event(audit.Channel, 1).Connection+"-1").Run()
	rig.Same(b.T, fetched.Stderr, "")
	rig.Same(b.T, b.play(fetched.Stdout), output)
}

func testAFolderInUseMovesIntoTheBucket(b bucketRig) {
	old := b.NewGateway("old", team+"\nrecordings: {compress: true}\nhost_key: "+b.Path("host_key")).Serve()
	b.ssh(old, "ops1", "echo from the folder").OK()
	old.Signal(syscall.SIGTERM)
	old.Wait()
	started := old.Event(audit.Channel, 0)
	byHand := b.Command("sh", "-c", `zcat "$0"*.cast.gz`, started.Recording).OK()
	rig.Same(b.T, b.play(byHand), "from the folder\n")

	g := b.replica("one", "")
	b.s3.Cut()
	b.refused(g.Operate("migrate", "--from", b.Path("gateway")), "Run it again")
	b.s3.Restore()
	rig.Contains(b.T, g.Operate("migrate", "--from", b.Path("gateway")).OK(), "0 refused")
	rig.Contains(b.T, g.Operate("history", "--user", "ops1").Says("is complete from"), started.Connection+"-1")
	rig.Same(b.T, g.Operate("recording", started.Connection).OK(), byHand)
	g.Operate("verify", "--all-replicas", "--audit", b.Write("collected.jsonl", old.Out.String())).OK()
}

func testABucketThatCannotWorkStopsTheStart(b bucketRig) {
	b.s3.Filter(func(w http.ResponseWriter, r *http.Request, moto http.Handler) {
		r.Header.Del("If-None-Match")
		moto.ServeHTTP(w, r)
	})
	b.refused(b.replica("one", "").Command, "does not honour conditional writes")
	b.s3.Restore()
	b.store = "s3://misspelt"
	b.refused(b.replica("two", "").Command, "NoSuchBucket")
}
