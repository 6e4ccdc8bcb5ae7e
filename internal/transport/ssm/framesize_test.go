package ssm

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

func nextDialer(dir statedir.Dir) *Dialer { return dialerOf("", dir) }

// dialerOf returns the dialer of a session that starts a second from now.
func dialerOf(user string, dir statedir.Dir) *Dialer {
	time.Sleep(time.Second)
	dialer := &Dialer{Config: aws.Config{Region: "eu-west-1"}}
	Transport{State: dir, User: user}.rememberFrameSize(dialer)
	return dialer
}

func TestWhatSlowsUploadsAndForHowLong(t *testing.T) {
	for name, test := range map[string]struct {
		history func(statedir.Dir)
		slowFor time.Duration
	}{
		"one refusal": {func(dir statedir.Dir) { nextDialer(dir).OnFrameSizeRefused() }, 0},
		"two refusals": {func(dir statedir.Dir) {
			nextDialer(dir).OnFrameSizeRefused()
			nextDialer(dir).OnFrameSizeRefused()
		}, time.Hour},
		"a success between them": {func(dir statedir.Dir) {
			nextDialer(dir).OnFrameSizeRefused()
			nextDialer(dir).OnFrameSizeAccepted()
			nextDialer(dir).OnFrameSizeRefused()
		}, 0},
		"one cut that hits two sessions": {func(dir statedir.Dir) {
			first, second := nextDialer(dir), nextDialer(dir)
			first.OnFrameSizeRefused()
			second.OnFrameSizeRefused()
		}, 0},
		"sessions that are ended together": {func(dir statedir.Dir) {
			first, second := nextDialer(dir), nextDialer(dir)
			first.OnFastUploadEnded()
			second.OnFastUploadEnded()
		}, 0},
		"one that is ended after another": {func(dir statedir.Dir) {
			nextDialer(dir).OnFastUploadEnded()
			nextDialer(dir).OnFrameSizeAccepted()
			nextDialer(dir).OnFastUploadEnded()
		}, time.Hour},
		"another that is ended later": {func(dir statedir.Dir) {
			nextDialer(dir).OnFastUploadEnded()
			time.Sleep(2 * time.Hour)
			nextDialer(dir).OnFastUploadEnded()
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := statedir.Dir(t.TempDir())
				test.history(dir)
				time.Sleep(test.slowFor - time.Minute)
				if test.slowFor > 0 && nextDialer(dir).FrameSize != smallFrames {
					t.Error("the slow-down ended early")
				}
				time.Sleep(time.Minute)
				if nextDialer(dir).FrameSize != 0 {
					t.Error("uploads are still slow")
				}
			})
		})
	}
}

func TestOneUsersSetbacksSlowNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := statedir.Dir(t.TempDir())
		dialerOf("ann", dir).OnFastUploadEnded()
		dialerOf("ann", dir).OnFastUploadEnded()
		dialerOf("bob", dir).OnFastUploadEnded()
		if ann, bob := dialerOf("ann", dir).FrameSize, dialerOf("bob", dir).FrameSize; ann != smallFrames || bob != 0 {
			t.Errorf("the frame sizes are %d and %d", ann, bob)
		}
	})
}
