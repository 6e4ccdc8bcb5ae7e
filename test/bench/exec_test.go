package bench

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func BenchmarkExec(b *testing.B) {
	const hosts, perSecond = 50, 3
	fleet := slices.Repeat([]sandbox.InstanceSpec{{Name: "web"}}, hosts)
	r := rig.New(b, sandbox.Options{RTT: roundTrip, TLS: true, Instances: fleet})
	r.Setenv("AWS_CA_BUNDLE", r.CAFile())
	for _, instance := range r.Instances() {
		if _, err := instance.SSHAddr(); err != nil { // A real machine's sshd is running already.
			b.Fatal(err)
		}
	}
	r.Limit(sandbox.StartSession, perSecond, perSecond)

	start := time.Now()
	result := r.Proxy("exec", "web", "--", "echo", "done").Run()
	seconds := time.Since(start).Seconds()
	if result.Code != 0 || strings.Count(result.Stdout, ": done\n") != hosts {
		b.Fatalf("%+v", result)
	}
	compare("exec on 50 hosts, against the quota", "s", seconds, float64(hosts-perSecond)/perSecond, "1.2 at most")
	compare("  StartSession calls, against hosts", "", float64(len(r.Calls(sandbox.StartSession))), hosts, "reported")
}

// slowReader takes 20 MB a second.
type slowReader struct{ io.Reader }

func (r slowReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	time.Sleep(time.Duration(n) * time.Second / (20 * mb))
	return n, err
}

// BenchmarkExecJSON reads nothing until every session has ended, so that all of the output waits at once.
func BenchmarkExecJSON(b *testing.B) {
	const hosts, megabytes = 32, 8
	fleet := slices.Repeat([]sandbox.InstanceSpec{{Name: "web"}}, hosts)
	r := rig.New(b, sandbox.Options{RTT: roundTrip, TLS: true, Instances: fleet})
	r.Setenv("AWS_CA_BUNDLE", r.CAFile())
	// Bytes that are not text cost the most, since the JSON has them twice.
	want, _ := io.ReadAll(noise(megabytes))
	command := r.Proxy("exec", "--json", "web", "--", "cat '"+r.Write("output", string(want))+"'")
	from, to := io.Pipe()
	command.Stdout = to

	whole := 0
	var reading sync.WaitGroup
	reading.Go(func() {
		for len(r.Calls(sandbox.TerminateSession)) < hosts && b.Context().Err() == nil {
			time.Sleep(100 * time.Millisecond)
		}
		array := json.NewDecoder(slowReader{from})
		for _, _ = array.Token(); array.More(); {
			var element struct {
				Stdout []byte `json:"stdout_base64"`
			}
			if array.Decode(&element) != nil {
				break
			}
			if bytes.Equal(element.Stdout, want) {
				whole++
			}
		}
		_, _ = io.Copy(io.Discard, from)
	})
	used := (&field{Rig: r}).measure(command, "ssm-proxy")
	_ = to.Close()
	reading.Wait()
	if whole != hosts {
		b.Fatalf("the output of %d hosts is whole", whole)
	}
	compare("exec --json, peak against output", "MB", used.peakMB, hosts*megabytes, "under 400 MB")
}
