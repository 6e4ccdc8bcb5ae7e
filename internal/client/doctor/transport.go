package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/ssm-proxy/ssm-proxy/internal/transport/bonded"
)

// checkTransport says whether a bond is in use. It looks afresh, whatever has been remembered.
func (d *examination) checkTransport(ctx context.Context) (string, error) {
	way, wantsBond := d.env.Options.Way(d.env.Transport).(bonded.Transport)
	if !wantsBond {
		return "a plain session", nil
	}
	stream, err := way.Bond(ctx, d.instance, d.way.port)
	if unusable, ok := errors.AsType[*bonded.UnusableError](err); ok {
		return "", warning{"a plain session: " + unusable.Reason, "For a bond, install ssm-bondd on the instance."}
	}
	if err != nil {
		return "", err
	}
	stream.Abort()
	return fmt.Sprintf("a bond, through ssm-bondd on port %d", way.Port), nil
}
