package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

func TestTwoRefusalsOfLargeFramesAreRemembered(t *testing.T) {
	limited := channel.Options{MaxPayload: 1024, Oversize: channel.CloseOnOversized}
	r := parallel(t, sandbox.Options{Channel: limited})
	data := rig.Noise(300 << 10)
	upload := func(wantProbes int) {
		t.Helper()
		i := len(r.Sessions())
		r.SSH(r.Login, fmt.Sprint("cat >", i)).Input(data).OK()
		rig.Same(t, rig.ReadFile(t, r.RemotePath(fmt.Sprint(i))), data)
		if got := r.Sessions()[i].Stats().Oversized; got != wantProbes {
			t.Errorf("session %d sent %d large frames", i, got)
		}
	}
	upload(1)
	upload(1)
	upload(0)

	report := r.Proxy("doctor").Run().Stdout
	rig.Contains(t, report, "AWS refused large frames")
	_, advice, _ := strings.Cut(report, "now, delete ")
	mark, _, _ := strings.Cut(advice, "\n")
	must(t, os.Remove(mark))
	upload(1)
}

// This test and the next run alone, since a client that is short of CPU never passes the limit.
func TestAServiceThatEndsFastUploadsIsRemembered(t *testing.T) {
	limit := channel.RateLimit{BytesPerSecond: 1_100_000, Penalty: channel.EndSession, Reason: "no more"}
	r := rig.New(t, sandbox.Options{Channel: channel.Options{RateLimit: limit}})
	for range 2 {
		ended := r.SSH(r.Login, "cat >/dev/null").Input(rig.Noise(20 << 20)).Run()
		rig.Contains(t, ended.Stderr, "no more", "--frame-size 1024")
	}
	r.SSH(r.Login, "cat >/dev/null").Input(rig.Noise(1 << 20)).OK()
	if got := r.Sessions()[2].Stats().LargestPayload; got != 1024 {
		t.Errorf("the next session sent a frame of %d bytes", got)
	}
	rig.Contains(t, r.Proxy("doctor").Run().Stdout, "sessions ended during fast uploads")
}

func TestCopyCarriesOnAfterAServiceEndsItsFastUpload(t *testing.T) {
	limit := channel.RateLimit{BytesPerSecond: 1_100_000, Penalty: channel.EndSession}
	r := rig.New(t, sandbox.Options{Channel: channel.Options{RateLimit: limit}})
	data := rig.Noise(2 << 20)
	r.Proxy("cp", r.Write("file", data), r.Login+":copy").OK()
	rig.Same(t, rig.ReadFile(t, r.RemotePath("copy")), data)
	if r.Sessions()[0].Stats().OverLimit == 0 {
		t.Error("the service never objected")
	}
}
