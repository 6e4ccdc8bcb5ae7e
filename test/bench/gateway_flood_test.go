package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/process"
)

const floodConfig = `
users: {greedy: {keys: [<greedy>]}, other: {keys: [<other>]}}
rules:
  - name: flood
    users: [greedy]
    region: ` + floodRegion + `
    targets: {tags: {Name: web}}
    login: {as: [ec2-user]}
    tunnel: {ports: [7]}
  - name: other
    users: [other]
    targets: {tags: {Name: web}}
    login: {as: [ec2-user]}`

// BenchmarkGatewayUnreadLogins has one user flood all their logins both ways, while neither end reads.
func BenchmarkGatewayUnreadLogins(b *testing.B) { measureFlood(b, floodOrder{}) }

// BenchmarkGatewayUnreadTunnels is the same with tunnels, whose output no window holds back.
func BenchmarkGatewayUnreadTunnels(b *testing.B) { measureFlood(b, floodOrder{Tunnels: true}) }

func measureFlood(b *testing.B, order floodOrder) {
	r := newCrowdRig(b)
	flooder := startFlooder(b, r)
	var flooded endpoint
	flooder.receive(&flooded)
	routeByRegion(r, flooded)
	c := serveCrowd(b, r, floodConfig+quickStarts)
	// The gateway stops sooner once the flood has.
	b.Cleanup(func() { flooder.Signal(os.Kill) })
	alone := c.loginAlone()

	order.Gateway = c.Address
	order.KeyFile = r.Path("greedy")
	flooder.send(order)
	flooder.receive(&struct{}{})
	c.Reload(floodConfig)
	before := c.effort()
	flooder.send(struct{}{})
	for _, when := range []string{"as buffers fill", "after that"} {
		c.compareLogins(when, alone, "2 or less")
		after := c.effort()
		after.printSince(before)
		c.reportMemory()
		if open := c.Metric("ssm_gatewayd_connections"); open < mostPerUser {
			b.Fatalf("only %.0f connections are flooding", open)
		}
		before = after
	}
}

// An effort is what the gateway had done by some time, as the kernel counts it.
type effort struct {
	at         time.Time
	readMB     float64
	writtenMB  float64
	cpuSeconds float64
}

func (c *crowd) effort() effort {
	gateway := process.Process{Process: c.Process}
	var read, written float64
	if _, err := fmt.Sscanf(gateway.Read("io"), "rchar: %f\nwchar: %f", &read, &written); err != nil {
		c.b.Fatal(err)
	}
	return effort{at: time.Now(), readMB: read / mb, writtenMB: written / mb, cpuSeconds: cpuSeconds(gateway)}
}

func (e effort) printSince(before effort) {
	seconds := e.at.Sub(before.at).Seconds()
	fmt.Printf("  for %.0f s, the gateway took in %.1f MB/s, wrote %.1f MB/s and had %.2f cores\n", seconds,
		(e.readMB-before.readMB)/seconds, (e.writtenMB-before.writtenMB)/seconds, (e.cpuSeconds-before.cpuSeconds)/seconds)
}

// A flooderProcess is the benchmark's end of runFlooder.
type flooderProcess struct {
	*rig.Command
	b      *testing.B
	input  *json.Encoder
	output *json.Decoder
}

// startFlooder leaves the flooder its usual priority. With a lower one, a busy machine would weaken the flood.
func startFlooder(b *testing.B, r *rig.Rig) *flooderProcess {
	program, err := os.Executable()
	if err != nil {
		b.Fatal(err)
	}
	command := r.Command(program).With(flooderVariable+"=1", "TMPDIR="+r.Dir)
	command.Timeout = time.Hour
	command.Stdout = nil
	stdout, err := command.StdoutPipe()
	if err != nil {
		b.Fatal(err)
	}
	stdin := command.StartPiped()
	return &flooderProcess{Command: command, b: b, input: json.NewEncoder(stdin), output: json.NewDecoder(stdout)}
}

func (f *flooderProcess) receive(message any) {
	if err := f.output.Decode(message); err != nil {
		f.b.Fatalf("the flooder: %v\n%s", err, f.Wait().Stderr)
	}
}

func (f *flooderProcess) send(message any) {
	if err := f.input.Encode(message); err != nil {
		f.b.Fatalf("the flooder: %v\n%s", err, f.Wait().Stderr)
	}
}
