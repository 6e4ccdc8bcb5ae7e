package bench

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// BenchmarkSigning compares a recorded login with that of the last release that did not sign.
func BenchmarkSigning(b *testing.B) {
	unsigned := rig.BuildRelease(b, "9dc4497", "./cmd/ssm-gatewayd")
	f := newField(b, sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "web"}}})
	var gateways [2]*rig.Gateway
	for i, name := range []string{"today", "unsigned"} {
		config := strings.Replace(gatewayConfig, "login: {as: [ec2-user]", "login: {as: [ec2-user], record: true", 1)
		g := f.NewGateway(name, fmt.Sprintf("%s\nstate_dir: %s\naudit_log: %[2]s.jsonl", config, f.Path(name)))
		if g.Timeout = time.Hour; name == "unsigned" {
			g.Path = filepath.Join(unsigned, "ssm-gatewayd")
		}
		gateways[i] = g.Serve()
	}
	for _, c := range []struct {
		what, command string
		runs          int
	}{{"signing: a login", "true", 21}, {"signing: a recorded 3 MB", "head -c 3000000 /dev/urandom", 7}} {
		var seconds [2][]float64
		for range c.runs {
			for i, g := range gateways {
				f.PointAt(g.Address)
				login := g.As("me", "ssh", "-oHostKeyAlgorithms=ssh-ed25519", "ec2-user+"+f.Instance.ID()+"@gateway", c.command)
				login.Stdout = io.Discard
				seconds[i] = append(seconds[i], f.measure(login).seconds)
			}
		}
		compare(c.what, "s", median(seconds[0]), median(seconds[1]), "1.05 or less")
	}
}

// A madeUpPast writes what a gateway would have, in its formats, without waiting for the disk.
type madeUpPast struct {
	*rig.Gateway
	keys   signed.Keys
	dir    string
	random *rand.Rand
	// restarts gives each day a run of its own.
	restarts bool
}

func newPast(r *rig.Rig, name string, days int) madeUpPast {
	key := r.Key(name + "/host_key")
	p := madeUpPast{
		Gateway: r.NewGateway(name, fmt.Sprintf("state_dir: %s\naudit_log: %[1]s.jsonl", r.Path(name))),
		keys:    signed.Keys{Signer: key, Trusted: func() []ssh.PublicKey { return nil }},
		dir:     r.Path(name), random: rand.New(rand.NewPCG(1, 2)),
	}
	origin := signed.NewOrigin(nil)
	origin.Since = time.Now().AddDate(0, 0, -days)
	p.save(signed.OriginKey, origin)
	return p
}

func (p madeUpPast) save(key string, record any) {
	content, err := p.keys.Encode(key, record)
	if err != nil {
		p.Rig.T.Fatal(err)
	}
	rig.WriteFile(p.Rig.T, filepath.Join(p.dir, key), string(content))
}

func runOfDay(day int) string { return fmt.Sprint("gateway-", day) }

// writeHistory makes 1,000 connections a day, in a batch every five minutes.
func (p madeUpPast) writeHistory(days int, each func(*history.Summary)) {
	const batchesPerDay, perDay = 288, 1000
	batches, made := days*batchesPerDay, 0
	at := time.Now().AddDate(0, 0, -days).UTC()
	for n := 1; n <= batches; n++ {
		batch := history.Batch{
			Version: 1, Replica: "gateway", Number: n, From: at, Until: at.Add(5 * time.Minute), Last: n == batches,
		}
		if p.restarts {
			batch.Replica, batch.Number = runOfDay((n-1)/batchesPerDay), (n-1)%batchesPerDay+1
			batch.Last = batch.Number == batchesPerDay
		}
		for ; made < n*perDay/batchesPerDay; made++ {
			id := make([]byte, 16)
			for i := range id {
				id[i] = recording.Initials[p.random.IntN(len(recording.Initials))]
			}
			summary := history.Summary{
				Connection: string(id), Replica: batch.Replica, User: fmt.Sprint("user", made%100), Started: at,
				Key: "SHA256:" + strings.Repeat("k", 43), Source: "10.0.0.1:50000", Route: "ec2-user+web",
				Ended: batch.Until, Reason: "the client left",
				Instances: []history.Instance{{ID: "i-0123456789abcdef0", Name: "web", Mode: "login", OSUser: "ec2-user"}},
			}
			each(&summary)
			batch.Connections = append(batch.Connections, summary)
			batch.Actions = append(batch.Actions, history.Action{
				Time: at, Connection: summary.Connection, User: summary.User, Instance: summary.Instances[0], Command: "uptime",
			})
		}
		at = batch.Until
		p.save(batch.Key(at), batch)
	}
}

// cast makes one of about some size, of a build's coloured output, and returns its length in seconds.
func (p madeUpPast) cast(started time.Time, size int) (_ string, second int) {
	var cast strings.Builder
	fmt.Fprintf(&cast, `{"version":2,"width":80,"height":24,"timestamp":%d}`+"\n", started.Unix())
	for ; cast.Len() < size; second++ {
		var output strings.Builder
		for range 1 + p.random.IntN(8) {
			fmt.Fprintf(&output, "\x1b[32mok\x1b[0m  compiled module %d of the service in %d ms\r\n", p.random.Int(), second)
		}
		data, _ := json.Marshal(output.String())
		fmt.Fprintf(&cast, "[%d.0, \"o\", %s]\n", second, data)
	}
	return cast.String(), second
}

// record gives a connection a cast of about some size.
func (p madeUpPast) record(summary *history.Summary, size int) {
	cast, _ := p.cast(summary.Started, size)
	p.recordWhole(summary, cast)
}

func (p madeUpPast) recordWhole(summary *history.Summary, cast string) {
	key := recording.Prefix + summary.Started.Format(time.DateOnly) + "/" + recording.ID(summary.Connection, 1) + ".cast"
	rig.WriteFile(p.Rig.T, filepath.Join(p.dir, key), cast)
	p.seal(summary, cast, key)
}

// seal takes the key of a cast that is stored whole, or none.
func (p madeUpPast) seal(summary *history.Summary, cast, plain string) {
	id := recording.ID(summary.Connection, 1)
	p.save(recording.SealsPrefix+id+".json", recording.Seal{
		Version: 1, ID: id, Time: summary.Ended, Bytes: int64(len(cast)), Ended: true,
		SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(cast))), Plain: plain,
	})
	summary.Recordings = []string{id}
}

// BenchmarkRecords asks questions of a year's records, in a state folder.
func BenchmarkRecords(b *testing.B) {
	f := &field{Rig: rig.New(b, sandbox.Options{})}
	week, year := newPast(f.Rig, "week", 7), newPast(f.Rig, "year", 365)
	week.writeHistory(7, func(*history.Summary) {})

	log, err := audit.Open(year.dir+".jsonl", year.dir, year.keys)
	if err != nil {
		b.Fatal(err)
	}
	connections := 0
	year.writeHistory(365, func(summary *history.Summary) {
		// One in five is recorded, and one recording is as large as any can be.
		if connections++; connections == 1000 {
			year.record(summary, 256<<20)
		} else if connections%5 == 0 {
			year.record(summary, 4<<10)
		}
		for _, kind := range []audit.Kind{audit.Login, audit.Close} {
			err = errors.Join(err, log.Write(audit.Event{
				Kind: kind, Connection: summary.Connection, User: summary.User, Key: summary.Key, Source: summary.Source,
			}))
		}
	})
	head, checkpointErr := log.Checkpoint()
	if err := errors.Join(err, checkpointErr, log.Close()); err != nil {
		b.Fatal(err)
	}
	year.save(audit.CheckpointKey(head.Chain), audit.StoredCheckpoint{Version: 1, Head: head})

	var seconds [2][]float64
	for range 7 {
		for i, p := range []madeUpPast{year, week} {
			command := p.Operate("history", "--since", "7d")
			command.Stdout = io.Discard
			seconds[i] = append(seconds[i], f.measure(command).seconds)
		}
	}
	compare("last week's history, of a year's", "s", median(seconds[0]), median(seconds[1]), "2 or less")

	var report struct{ Bytes float64 }
	verify := year.Operate("verify", "--json")
	used := f.measure(verify, "ssm-gatewayd")
	if err := json.Unmarshal([]byte(verify.Out.String()), &report); err != nil {
		b.Fatal(err)
	}
	const format = "%-7s a year's %.0f MB at %.0f MB/s, in %.0f MB of memory   target: under 100 MB\n"
	fmt.Printf(format, "verify:", report.Bytes/mb, report.Bytes/mb/used.seconds, used.peakMB)
	used = f.measure(year.Operate("search", "drop table"), "ssm-gatewayd")
	searched := report.Bytes - float64(len(rig.ReadFile(b, year.dir+".jsonl")))
	fmt.Printf(format, "search:", searched/mb, searched/mb/used.seconds, used.peakMB)
}
