package ssologin

import (
	"context"
	"errors"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

const (
	// approvalTimeout is how long AWS's device codes last, and how long the AWS CLI waits for a browser.
	approvalTimeout = 10 * time.Minute
	// tokenCheck is how soon an offer notices a sign-in that was made elsewhere.
	tokenCheck = time.Second
	// waitNotice is long enough for whoever holds the offer's lock to have named its terminal.
	waitNotice = time.Second
)

// ErrDeclined says that the user, asked by this process or another, did not sign in.
var ErrDeclined = errors.New("the offer to sign in was not taken")

// An Offer to sign in is made once, however many processes and profiles need the login.
type Offer struct {
	// Since is when the command began. If an offer has failed since, no other is made.
	Since time.Time
	// Terminal tells this process's terminal from others.
	Terminal int
	// Make asks the user, and signs in.
	Make func(context.Context) error
	// OnWait is told if the user is being asked on another terminal.
	OnWait func()
}

// Settle returns nil once there is a newer login than the one that has expired.
func (o Offer) Settle(ctx context.Context, expired *ExpiredError) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go cancelOnceSuperseded(ctx, cancel, expired)

	own := expired.Portal.own()
	name := expired.Portal.key() + "-offer"
	notice := time.AfterFunc(waitNotice, func() {
		if asking, err := statedir.Load[int](own, name); err == nil && asking != o.Terminal {
			o.OnWait()
		}
	})
	defer own.Lock(ctx, name)()
	notice.Stop()

	if expired.superseded() {
		return nil
	}
	failed := statedir.Marker{Dir: own, Name: name + "-failed", Life: approvalTimeout}
	if at, recent := failed.Get(); recent && at.After(o.Since) || ctx.Err() != nil {
		return ErrDeclined
	}
	_ = statedir.Save(own, name, o.Terminal)
	err := o.Make(ctx)
	if err == nil || expired.superseded() {
		return nil
	}
	failed.Set()
	return err
}

// cancelOnceSuperseded ends the wait or the question if the user signs in some other way, as with the
// AWS CLI. Only the file tells of that.
func cancelOnceSuperseded(ctx context.Context, cancel context.CancelFunc, expired *ExpiredError) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(tokenCheck):
		}
		if expired.superseded() {
			cancel()
		}
	}
}
