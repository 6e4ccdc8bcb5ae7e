package awsconfig

import (
	"strconv"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/state"
	"github.com/ssm-proxy/ssm-proxy/proxy"
)

const smallFrames = 1024

// RememberFrameSize keeps a dialer to small frames for a day after its endpoint has
// refused a large one.
func RememberFrameSize(dialer *proxy.Dialer, dir state.Dir) {
	refused := state.Marker{
		Dir:  dir.Sub("large-frames-refused"),
		Name: state.Name(dialer.Config.Region, dialer.MessagesEndpoint, strconv.Itoa(dialer.FrameSize)),
		Life: 24 * time.Hour,
	}
	if _, ok := refused.Get(); ok {
		dialer.FrameSize = smallFrames
	}
	dialer.OnFrameSizeRefused = refused.Set
}
