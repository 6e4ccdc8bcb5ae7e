package compat

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/s3server"
)

const (
	recordedStore = "testdata/store/"
	signedIn      = "ann@ops.example.test"
	// storePrefix is that of [rig.StoreSetting].
	storePrefix = "team/"
)

// storeGateway prepares a replica. Without a store setting, its state folder is its store.
func (m machine) storeGateway(issuer, settings string) *rig.Gateway {
	const format = `
sso: {issuer: %q, client_id: public}
users: {bob: {keys: [<bob>], groups: ["Ops' Team"]}}
recordings: {compress: true}
rules: [{name: ops, groups: ["Ops' Team"], targets: {tags: {Name: web}}, login: {as: [ec2-user], record: true}}]
`
	g := m.NewGateway("gateway", fmt.Sprintf(format, issuer)+settings)
	g.Path = filepath.Join(m.bin, "ssm-gatewayd")
	return g
}

func runAs(g *rig.Gateway, user, command string) *rig.Command {
	return g.As(user, "ssh", "-oLogLevel=ERROR", "ec2-user+web@gateway", command)
}

var wholeHistory = []string{"history", "--json", "--since", "2026-12-01"}

func bucketOf(server *s3server.Server) *s3.Client {
	return s3.NewFromConfig(server.AWSConfig(), func(options *s3.Options) { options.UsePathStyle = true })
}

// recordStore has ann sign in and run a command, an operator disconnect bob, and the gateway die in ann's next session.
func recordStore(t *testing.T, m machine) {
	bucket := bucketOf(m.StartS3())
	issuer, _ := m.StartProvider()
	m.Key("ann")
	g := m.storeGateway(issuer, rig.StoreSetting).Serve()
	signIn := g.As("ann", "ssh", "signin@gateway").Start()
	rig.EnterCode(t, &signIn.Out, signedIn)
	rig.Same(t, signIn.Wait().Code, 0)
	runAs(g, "ann", "echo é finished").OK()
	hold := func(user string) *rig.Command {
		client := runAs(g, user, "echo before the end; cat")
		input := client.StartPiped()
		t.Cleanup(func() { _ = input.Close() })
		client.Out.Await(t, "the end\n")
		return client
	}
	bob := hold("bob")
	g.Operate("disconnect", "bob").OK()
	bob.Wait()
	g.Signal(syscall.SIGTERM) // It writes a batch of history as it stops.
	g.Wait()
	must(t, os.RemoveAll(recordedStore))
	rig.WriteFile(t, recordedStore+"history.json", g.Operate(wholeHistory...).OK())
	finished := g.Event(audit.Channel, 0).Connection
	rig.WriteFile(t, recordedStore+"finished.cast", g.Operate("recording", finished).OK())

	g = m.storeGateway(issuer, rig.StoreSetting).Serve()
	m.PointAt(g.Address)
	ann := hold("ann")
	cutShort := g.Event(audit.Channel, 0).Connection
	rig.Await(t, "the replica's report", func() bool {
		return strings.Contains(g.Operate("connections", "--json").OK(), cutShort+"-1")
	})
	g.Signal(syscall.SIGKILL)
	g.Wait()
	ann.Wait()
	m.Sessions()[2].Close("idle")

	rig.WriteFile(t, recordedStore+"names.txt", strings.Join([]string{issuer, finished, cutShort}, "\n")+"\n")
	rig.WriteFile(t, recordedStore+"ann", rig.ReadFile(t, m.Path("ann")))
	must(t, os.CopyFS(recordedStore+"spool", os.DirFS(m.Path("gateway/spool"))))
	listed, err := bucket.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: aws.String(s3server.Bucket)})
	must(t, err)
	for _, entry := range listed.Contents {
		object, err := bucket.GetObject(t.Context(), &s3.GetObjectInput{Bucket: listed.Name, Key: entry.Key})
		must(t, err)
		content, err := io.ReadAll(object.Body)
		must(t, err)
		rig.WriteFile(t, recordedStore+"objects/"+strings.TrimPrefix(*entry.Key, storePrefix), string(content))
	}
}

var expiringTime = regexp.MustCompile(`"(since|until|given)":"[^"]+"`)

// eachObject visits the recorded store. Sign-ins and orders expire, so their times are moved to today.
func eachObject(t *testing.T, visit func(key, content string)) {
	eachFile(t, recordedStore+"objects", func(key string) {
		content := rig.ReadFile(t, recordedStore+"objects/"+key)
		if strings.HasPrefix(key, "signins/") || strings.HasPrefix(key, "disconnects/") {
			content = expiringTime.ReplaceAllStringFunc(content, func(field string) string {
				name, at := expiringTime.FindStringSubmatch(field)[1], time.Now().Add(-time.Minute)
				if name == "until" {
					at = at.Add(time.Hour)
				}
				return fmt.Sprintf("%q:%q", name, at.UTC().Format(time.RFC3339))
			})
		}
		visit(key, content)
	})
}

func TestTheReleasesStoreOpensInS3(t *testing.T) {
	m := today(t)
	bucket := bucketOf(m.StartS3())
	eachObject(t, func(key, content string) {
		_, err := bucket.PutObject(t.Context(), &s3.PutObjectInput{
			Bucket: aws.String(s3server.Bucket), Key: aws.String(storePrefix + key), Body: strings.NewReader(content),
		})
		must(t, err)
	})
	checkStore(m, rig.StoreSetting)
}

func TestTheReleasesStoreOpensInAFolder(t *testing.T) {
	m := today(t)
	eachObject(t, func(key, content string) { m.Write("gateway/"+key, content) })
	checkStore(m, "")
	rig.Contains(t, rig.ReadFile(t, m.Path("gateway/disconnects/orders.json")), `"bob"`, signedIn)
}

func checkStore(m machine, settings string) {
	t := m.T
	names := recordedLines(t, "store/names.txt")
	issuer, finished, cutShort := names[0], names[1], names[2]
	must(t, os.CopyFS(m.Path("gateway/spool"), os.DirFS(recordedStore+"spool")))
	m.Write("ann", rig.ReadFile(t, recordedStore+"ann"))
	g := m.storeGateway(issuer, settings)

	rig.Same(t, g.Operate("recording", finished).Says("unsigned"), rig.ReadFile(t, recordedStore+"finished.cast"))
	var want, got []any
	must(t, json.Unmarshal([]byte(rig.ReadFile(t, recordedStore+"history.json")), &want))
	history := g.Operate(wholeHistory...).Run().Stdout
	must(t, json.Unmarshal([]byte(history), &got))
	for _, connection := range want {
		if !slices.ContainsFunc(got, func(other any) bool { return holds(other, connection) }) {
			t.Errorf("the history has lost %v:\n%s", connection, history)
		}
	}
	rig.Contains(t, history, `"unsigned": true`)
	rig.Contains(t, history, cutShort) // Only the dead replica's report has it.

	g.Serve()
	rig.Await(t, "the spool's upload", func() bool { return g.Metric("ssm_gatewayd_recording_spool_bytes") == 0 })
	rig.Contains(t, g.Operate("recording", cutShort).Run().Stdout, "before the end")

	must(t, m.Instance.ReplaceHostKeys())
	rig.Contains(t, runAs(g, "bob", "true").Run().Stderr, "pinned")
	rig.Contains(t, g.As("ann", "ssh", "gateway").Run().Stderr, "has not been migrated", "Permission denied")
	rig.Contains(t, g.Operate("verify", "--store-only").OK(), "so unsigned: 7.")
	rig.Contains(t, g.Operate("migrate").OK(), "3 pins and sign-ins signed")
	rig.Contains(t, runAs(g, "ann", "true").Run().Stderr, "pinned")
	rig.Contains(t, g.Operate("search", "É finished").Run().Stdout,
		"command (unsigned)  "+finished, "output (unsigned)   "+finished)
	must(t, m.Instance.SetHostKeys(recordedHostKey))
	rig.Same(t, runAs(g, "ann", "echo in").OK(), "in\n")
	rig.Same(t, g.Event(audit.Login, 1).User, signedIn)
	g.Operate("disconnect", signedIn).Start() // It goes on waiting for the dead replica.
	g.Err.Await(t, `"user":"`+signedIn)
	rig.Await(t, "the end of the sign-in", func() bool {
		return strings.Contains(runAs(g, "ann", "true").Run().Stderr, "Permission denied")
	})
}

// holds reports whether some JSON has all that other JSON has. Later releases may add fields.
func holds(now, then any) bool {
	switch then := then.(type) {
	case map[string]any:
		fields, _ := now.(map[string]any)
		for name, value := range then {
			if !holds(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := now.([]any)
		return slices.EqualFunc(items, then, holds)
	}
	return reflect.DeepEqual(now, then)
}
