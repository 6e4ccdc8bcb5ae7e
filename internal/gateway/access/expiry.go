package access

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// signInGrace is how long a connection outlasts its sign-in. It lets a night's job finish.
const signInGrace = 24 * time.Hour

// signInWarnings are how long before that end the terminals are told.
var signInWarnings = []time.Duration{time.Hour, 5 * time.Minute}

var errSignInLapsed = errors.New("the sign-in expired a day ago, and has not been renewed")

// watchSignIn ends the connection once its sign-in has lapsed. It looks for a renewal only before it warns or ends.
func (c *Connection) watchSignIn() {
	latest, warnings := *c.SignIn, signInWarnings
	for {
		// A reload can bring the end forward.
		left := time.Until(c.Config().SignInEnds(latest).Add(signInGrace))
		next := time.Duration(0)
		if len(warnings) > 0 {
			next = warnings[0]
		}
		if left > next {
			if pace.Sleep(c.ctx, min(left-next, maxExpiryWait)) != nil {
				return
			}
			continue
		}
		if renewed, ok := c.renewalOf(latest); ok {
			latest, warnings = renewed, signInWarnings
			continue
		}
		if left <= 0 {
			c.End(errSignInLapsed)
			return
		}
		warnings = slices.DeleteFunc(slices.Clone(warnings), func(ahead time.Duration) bool { return ahead >= left })
		const format = "your sign-in has expired, and this connection ends in %.0f minutes. To keep it, run: %s"
		c.tell(fmt.Sprintf(format, left.Minutes(), c.signInCommand()))
	}
}

func (c *Connection) tell(message string) {
	if tell := c.onNotice.Load(); tell != nil {
		(*tell)(message)
	}
}

func (c *Connection) signInCommand() string {
	cfg := c.Config()
	return cfg.SignInCommand(cfg.IsWorkload(c.User))
}

// renewalOf returns a later sign-in of the connection's key, if it is the same person's and has lost no group.
func (c *Connection) renewalOf(earlier policy.SignIn) (policy.SignIn, bool) {
	if c.Key == nil {
		return earlier, false
	}
	later, err := c.manager.SignIns.Find(c.Key)
	lostGroup := slices.ContainsFunc(c.Groups, func(group string) bool { return !slices.Contains(later.Groups, group) })
	isSame := later.Provider == earlier.Provider && later.Subject == earlier.Subject && later.User == earlier.User
	return later, err == nil && isSame && !lostGroup && later.Since.After(earlier.Since)
}
