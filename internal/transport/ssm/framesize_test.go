package ssm

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

func nextStream(dir statedir.Dir) *datachannel.Config { return streamOf("", dir) }

// streamOf returns the configuration of a session that starts a second from now.
func streamOf(user string, dir statedir.Dir) *datachannel.Config {
	time.Sleep(time.Second)
	config := &datachannel.Config{}
	Transport{State: dir, User: user}.rememberFrameSize("eu-west-1", config)
	return config
}

func TestWhatSlowsUploadsAndForHowLong(t *testing.T) {
	for name, test := range map[string]struct {
		history func(statedir.Dir)
		slowFor time.Duration
	}{
		"one refusal": {func(dir statedir.Dir) {
			nextStream(dir).OnFrameEvent(datachannel.ProbeRefused)
		}, 0},
		"two refusals": {func(dir statedir.Dir) {
			nextStream(dir).OnFrameEvent(datachannel.ProbeRefused)
			nextStream(dir).OnFrameEvent(datachannel.ProbeRefused)
		}, time.Hour},
		"a success between them": {func(dir statedir.Dir) {
			nextStream(dir).OnFrameEvent(datachannel.ProbeRefused)
			nextStream(dir).OnFrameEvent(datachannel.ProbeAccepted)
			nextStream(dir).OnFrameEvent(datachannel.ProbeRefused)
		}, 0},
		"one cut that hits two sessions": {func(dir statedir.Dir) {
			first, second := nextStream(dir), nextStream(dir)
			first.OnFrameEvent(datachannel.ProbeRefused)
			second.OnFrameEvent(datachannel.ProbeRefused)
		}, 0},
		"sessions that are ended together": {func(dir statedir.Dir) {
			first, second := nextStream(dir), nextStream(dir)
			first.OnFrameEvent(datachannel.FastUploadEnded)
			second.OnFrameEvent(datachannel.FastUploadEnded)
		}, 0},
		"one that is ended after another": {func(dir statedir.Dir) {
			nextStream(dir).OnFrameEvent(datachannel.FastUploadEnded)
			nextStream(dir).OnFrameEvent(datachannel.ProbeAccepted)
			nextStream(dir).OnFrameEvent(datachannel.FastUploadEnded)
		}, time.Hour},
		"another that is ended later": {func(dir statedir.Dir) {
			nextStream(dir).OnFrameEvent(datachannel.FastUploadEnded)
			time.Sleep(2 * time.Hour)
			nextStream(dir).OnFrameEvent(datachannel.FastUploadEnded)
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := statedir.Dir(t.TempDir())
				test.history(dir)
				time.Sleep(test.slowFor - time.Minute)
				if test.slowFor > 0 && nextStream(dir).FrameSize != smallFrames {
					t.Error("the slow-down ended early")
				}
				time.Sleep(time.Minute)
				if nextStream(dir).FrameSize != 0 {
					t.Error("uploads are still slow")
				}
			})
		})
	}
}

func TestOneUsersSetbacksSlowNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := statedir.Dir(t.TempDir())
		streamOf("ann", dir).OnFrameEvent(datachannel.FastUploadEnded)
		streamOf("ann", dir).OnFrameEvent(datachannel.FastUploadEnded)
		streamOf("bob", dir).OnFrameEvent(datachannel.FastUploadEnded)
		if ann, bob := streamOf("ann", dir).FrameSize, streamOf("bob", dir).FrameSize; ann != smallFrames || bob != 0 {
			t.Errorf("the frame sizes are %d and %d", ann, bob)
		}
	})
}
