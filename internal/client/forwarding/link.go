package forwarding

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// A Hop is the machine that a forward goes through, and how.
type Hop struct {
	Env   *cli.Env
	Query target.Query

	// The forwards of an OverSSH hop share one login. Any other has a session for each.
	OverSSH bool
	User    string // empty for the machine's own
	Port    int    // sshd's
}

// NewHop returns the hop through a chosen target.
func NewHop(env *cli.Env, chosen settings.Settings, overSSH bool) *Hop {
	port := cmp.Or(chosen.Port, target.SSHPort)
	return &Hop{Env: env, Query: chosen.Query, OverSSH: overSSH, User: chosen.User, Port: port}
}

// A link is the sessions of some forwards, one after another.
type link struct {
	*forward.Reconnecting
	*Hop
	forwards []*Forward
	// serving counts the forwards that have not been stopped. The last one ends the link.
	serving atomic.Int64
	end     context.CancelFunc
	// asksAccount makes a call to learn the account of a target whose lookup does not name it.
	asksAccount bool

	mu      sync.Mutex
	query   target.Query // narrowed to where the first session was
	machine target.Target
	place   place
	failure error // of the latest dial
}

// A place is an account's number, where that is known, and a region.
type place struct{ account, region string }

func (l *link) state() (target.Query, target.Target, place, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.query, l.machine, l.place, l.failure
}

// dial looks the target up afresh each time, since the name may have moved to another instance.
func (l *link) dial(ctx context.Context) (session forward.Session, err error) {
	query, _, home, _ := l.state()
	var now place
	var machine target.Target
	_, err = l.Env.Reach(ctx, query, func(via target.Target) (err error) {
		if now, err = l.placeOf(ctx, via, home); err != nil {
			return err
		}
		if l.OverSSH {
			session, machine, err = l.logIn(ctx, via)
		} else {
			session, machine, err = l.startSession(ctx, via)
		}
		return err
	})
	if err == nil && machine.LookedUp {
		now = place{cmp.Or(machine.Account, now.account), cmp.Or(machine.Region, now.region)}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure = err; err == nil {
		// In another region, the same host's name could be another database.
		l.query, l.machine = query.Within(machine.Scope), machine
		l.place = place{cmp.Or(now.account, home.account), now.region}
	}
	return session, err
}

// placeOf refuses a machine that is not where the first was, as when a profile has been given other credentials.
func (l *link) placeOf(ctx context.Context, via target.Target, home place) (place, error) {
	config, err := l.Env.AWS(ctx, via.Scope)
	if err != nil {
		return place{}, err
	}
	now := place{via.Account, config.Region}
	isSameMachine := !via.LookedUp && target.IsUniqueID(via.ID)
	if now.account == "" && !isSameMachine && (l.asksAccount || home.account != "") {
		identity, err := sts.NewFromConfig(config).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
		if err != nil {
			return now, err
		}
		now.account = aws.ToString(identity.Account)
	}
	isHome := now.region == home.region && cmp.Or(home.account, now.account) == now.account
	if home.region == "" || isSameMachine || isHome {
		return now, nil
	}
	return now, &hint.Error{
		Problem: fmt.Sprintf("it began in %s %s, and would now lead to %s %s",
			home.account, home.region, now.account, now.region),
		Hint: "Give the profile its former credentials, or end the forward and start it again.",
	}
}

func (l *link) startSession(ctx context.Context, via target.Target) (forward.Session, target.Target, error) {
	only := l.forwards[0]
	via, err := only.lookUp(ctx, via)
	if err != nil {
		return nil, via, err
	}
	to := only.destination.Load()
	tunnel, _, err := l.Env.Transport.Forward(ctx, via, ssm.Forwarding{
		Host:      to.host,
		Port:      to.port,
		ReplyWait: l.Env.Options.ReplyWait,
		OnRefused: func() { only.warn("closed a connection", datachannel.ErrRefused) },
	})
	return tunnel, via, err
}

func (l *link) logIn(ctx context.Context, via target.Target) (_ forward.Session, _ target.Target, err error) {
	user := l.User
	if user == "" {
		if via, err = l.Env.Locate(ctx, via); err == nil {
			user, err = l.Env.DefaultUser(ctx, via)
		}
		if err != nil {
			return nil, via, err
		}
	}
	request, err := l.Env.OwnLogin(via, l.Port, user)
	if err != nil {
		return nil, via, err
	}
	client, err := l.Env.Access().SSH(ctx, request)
	if err != nil {
		return nil, via, l.Env.SuggestUser(ctx, via, user, err)
	}
	return forward.NewLogin(client.Serve(), client.Tunnel), via, nil
}

// warn tells of the session once, and keeps it as each forward's last error.
func (l *link) warn(what string, err error) {
	for _, other := range l.forwards[1:] {
		_ = other.note(what, err)
	}
	l.forwards[0].warn(what, err)
}
