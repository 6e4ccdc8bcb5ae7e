package cp

import (
	"context"
	"fmt"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/each"
	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// connector makes logins that share one key and one push.
func connector(way each.Way, onLogin func() error) transfer.Connector {
	env, request, sessions := way.Env, way.Login, way.Sessions
	access := env.Access()
	// The copy has its own sessions in parallel, so a bond needs no more than one lane.
	options := env.Options
	options.Sessions = 1
	request.Transport = options.Way(sessions)
	sessions.Settings.OneTry = true
	extra := options.Way(sessions)

	return func(ctx context.Context, optional bool) (transfer.Login, error) {
		request := request
		if optional {
			request.Transport = extra
		}
		tunnel, err := access.Tunnel(ctx, request)
		if ssm.IsThrottledStart(err) && optional {
			return transfer.Login{}, fmt.Errorf("%w: %w", transfer.ErrThrottled, err)
		}
		if err != nil {
			return transfer.Login{}, err
		}
		// LogIn would wait for this too, and reports any failure.
		_ = tunnel.AwaitKey(ctx)
		began := time.Now()
		client, err := tunnel.LogIn(ctx)
		if err != nil {
			return transfer.Login{}, err
		}
		if err := onLogin(); err != nil {
			tunnel.Abort()
			return transfer.Login{}, err
		}
		return transfer.Login{Client: client.Serve(), Stream: tunnel, Handshake: time.Since(began)}, nil
	}
}
