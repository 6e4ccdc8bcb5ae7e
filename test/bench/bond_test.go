package bench

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/process"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

const useBond = "SSM_PROXY_TRANSPORT=bond"

func newBondField(b *testing.B) *field {
	f := newField(b, sandbox.Options{Channel: channel.Options{Away: channel.DropFrames}})
	f.InstallBond(f.Instance)
	return f
}

func (f *field) bonded(command string) *rig.Command { return f.ssh(f.ours, command).With(useBond) }

// A counter is an output that keeps only its size.
type counter struct{ bytes atomic.Int64 }

func (c *counter) Write(p []byte) (int, error) {
	c.bytes.Add(int64(len(p)))
	return len(p), nil
}

// speedOver is in MB/s.
func (c *counter) speedOver(duration time.Duration) float64 {
	before := c.bytes.Load()
	time.Sleep(duration)
	return float64(c.bytes.Load()-before) / mb / duration.Seconds()
}

func (f *field) writeRemote(name string, megabytes int64) {
	file, err := os.Create(f.RemotePath(name))
	if err == nil {
		_, err = io.Copy(file, noise(megabytes))
	}
	if err != nil || file.Close() != nil {
		f.T.Fatal(err)
	}
}

func BenchmarkBondDownload(b *testing.B) {
	f := newBondField(b)
	f.writeRemote("big", 100)
	cat := func(command *rig.Command) float64 {
		var got counter
		command.Stdout = &got
		seconds := f.measure(command).seconds
		return float64(got.bytes.Load()) / mb / seconds
	}
	rsync := func(c contender, into string, settings ...string) float64 {
		shell := []string{"ssh", "-F", f.SSHConfig, "-oControlPath=none"}
		for _, option := range c.options {
			shell = append(shell, "'"+option+"'")
		}
		command := f.Command("rsync", "-e", strings.Join(shell, " "), "--rsync-path", tools.Need(b, "rsync"),
			f.Login+":"+f.RemotePath("big"), f.Path(into))
		return 100 / f.measure(command.With(settings...)).seconds
	}
	const target = "12 or more"
	ours := cat(f.bonded("cat big"))
	f.EachProcess("ssm-bondd", func(p process.Process) {
		fmt.Printf("bond: 100 MB took %d sessions, and %.2f s of the daemon's CPU\n", len(f.Sessions()), cpuSeconds(p))
	})
	compare("bond: cat of 100 MB", "MB/s", ours, cat(f.ssh(f.official, "cat big")), target)
	compare("bond: rsync of 100 MB", "MB/s", rsync(f.ours, "ours", useBond), rsync(f.official, "official"), target)
}

func BenchmarkBondSessions(b *testing.B) {
	f := newBondField(b)
	for _, megabytes := range []int64{3, 100} {
		f.writeRemote("file", megabytes)
		before := len(f.Calls(sandbox.StartSession))
		download := f.bonded("cat file")
		download.Stdout = io.Discard
		seconds := f.measure(download).seconds
		fmt.Printf("bond: %d MB took %d sessions and %.1f s   target: 8 sessions or fewer for 3 MB\n",
			megabytes, len(f.Calls(sandbox.StartSession))-before, seconds)
	}
}

func BenchmarkBondAgainstPlain(b *testing.B) {
	f := newBondField(b)
	var bonded, plain []float64
	for range 11 {
		bonded = append(bonded, f.measure(f.bonded("true")).seconds)
		plain = append(plain, f.measure(f.ssh(f.ours, "true")).seconds)
	}
	compare("bond: login, against a plain one", "s", median(bonded), median(plain), "1.1 or less")
	compare("  and sessions for 11 of them", "", float64(len(f.Sessions())-len(plain)), float64(len(plain)), "1")

	upload := func(command *rig.Command) float64 {
		command.Stdin = noise(100)
		return 100 / f.measure(command).seconds
	}
	const discard = "cat >/dev/null"
	compare("bond: upload of 100 MB", "MB/s", upload(f.bonded(discard)), upload(f.ssh(f.ours, discard)), "1 or more")
}

func BenchmarkBondRecovery(b *testing.B) {
	const outage, sample = 2 * time.Second, 500 * time.Millisecond
	f := newBondField(b)
	var got counter
	download := f.bonded("cat /dev/zero")
	download.Stdout = &got
	download.Start()
	time.Sleep(5 * time.Second)
	before := got.speedOver(2 * time.Second)

	// No session can be started or resumed meanwhile, and all that the agent sends is lost.
	for _, operation := range []sandbox.Operation{sandbox.StartSession, sandbox.ResumeSession} {
		f.Inject(operation, sandbox.Fault{Code: "InternalServerError", Status: 500})
	}
	for _, session := range f.OpenSessions() {
		session.Reset()
	}
	time.Sleep(outage)
	f.Clear(sandbox.StartSession)
	f.Clear(sandbox.ResumeSession)
	ended := time.Now()
	for time.Since(ended) < time.Minute {
		if got.speedOver(sample) >= 0.9*before {
			break
		}
	}
	compare("bond: full speed after an outage", "s", time.Since(ended).Seconds(), outage.Seconds(), "ours 5 s at most")
	download.Signal(os.Interrupt)
	download.Wait()
}

func BenchmarkBondEcho(b *testing.B) {
	f := newBondField(b)
	download := f.bonded("cat /dev/zero & cat >&2; kill $!")
	download.Stdout = io.Discard
	keyboard := download.StartPiped()
	var seconds []float64
	for i := range 20 {
		time.Sleep(300 * time.Millisecond)
		key := fmt.Sprintf("<%d>", i)
		start := time.Now()
		_, _ = io.WriteString(keyboard, key)
		download.Err.Await(b, key)
		seconds = append(seconds, time.Since(start).Seconds())
	}
	_ = keyboard.Close()
	download.Wait()
	// The first is typed before the login is over.
	seconds = seconds[1:]
	fmt.Printf("bond: echoes during a download: %.2f\n", seconds)
	compare("bond: slowest echo, and the median", "s", slices.Max(seconds), median(seconds), "under 1 s")
}

func BenchmarkBondMemory(b *testing.B) {
	f := newBondField(b)
	daemon := func(field string) (megabytes float64) {
		f.EachProcess("ssm-bondd", func(p process.Process) { megabytes = memoryMB(p, field) })
		return megabytes
	}
	idle := daemon("VmRSS")
	peaks := func(megabytes int) (client, server float64) {
		command := f.bonded(fmt.Sprintf("head -c %d /dev/zero", megabytes*mb))
		command.Stdout = io.Discard
		return f.measure(command, "ssm-proxy").peakMB, daemon("VmHWM")
	}
	smallClient, smallDaemon := peaks(100)
	largeClient, largeDaemon := peaks(1000)
	compare("bond: client, 1 GB against 100 MB", "MB", largeClient, smallClient, "60 MB at most")
	compare("bond: daemon, 1 GB against 100 MB", "MB", largeDaemon, smallDaemon, "40 MB at most")
	compare("bond: daemon, idle against busy", "MB", idle, largeDaemon, "10 MB at most")
}
