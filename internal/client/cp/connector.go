package cp

import (
	"context"
	"fmt"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// connector makes logins that share one key and one push.
func connector(env *cli.Env, request login.Request, onLogin func()) transfer.Connector {
	access := env.Access()
	// The copy has its own sessions in parallel, so a bond needs no more than one lane.
	options := env.Options
	options.Sessions = 1
	access.Transport = options.Way(env.Transport)
	sessions := env.Transport
	sessions.Settings.Paced = true
	paced := options.Way(sessions)

	return func(ctx context.Context, optional bool) (transfer.Login, error) {
		request := request
		if optional {
			request.Transport = paced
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
		onLogin()
		return transfer.Login{Client: client.Serve(), Stream: tunnel, Handshake: time.Since(began)}, nil
	}
}
