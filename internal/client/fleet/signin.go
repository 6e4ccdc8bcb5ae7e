package fleet

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// signIns gets the credentials of many profiles at once, but lets only one at a time prompt the user.
type signIns struct {
	env *cli.Env
	// oneProfile is set if there is no other profile for a prompt to delay.
	oneProfile bool

	asking sync.Mutex
	// successes counts the prompts that succeeded. Each may have signed other profiles in too.
	successes atomic.Int64
}

// open returns an Env that has credentials for the scopes, which are those of one profile.
func (s *signIns) open(ctx context.Context, scopes []target.Scope) (*cli.Env, error) {
	if s.oneProfile {
		return s.env, s.ask(ctx, scopes)
	}
	for {
		successes := s.successes.Load()
		err := s.tryQuietly(ctx, scopes)
		if err == nil || errors.Is(err, errCallTimeout) {
			return s.env.Quiet(), err
		}
		if asked, err := s.askAlone(ctx, scopes, successes); asked {
			return s.env, err
		}
	}
}

// tryQuietly gets credentials without a prompt. One region is enough: any other reports its failure when it is listed.
func (s *signIns) tryQuietly(ctx context.Context, scopes []target.Scope) error {
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, errCallTimeout)
	defer cancel()
	results := make(chan error, len(scopes))
	for _, scope := range scopes {
		go func() {
			_, err := s.env.Quiet().AWS(ctx, scope)
			results <- err
		}()
	}
	var err error
	for range scopes {
		if err = <-results; err == nil {
			break
		}
	}
	return err
}

// askAlone waits for other prompts to end. It does not prompt if one has succeeded since successes was read.
func (s *signIns) askAlone(ctx context.Context, scopes []target.Scope, successes int64) (asked bool, err error) {
	s.asking.Lock()
	defer s.asking.Unlock()
	if s.successes.Load() != successes {
		return false, nil
	}
	if err := s.ask(ctx, scopes); err != nil {
		return true, err
	}
	s.successes.Add(1)
	return true, nil
}

// ask takes the regions one by one, since each may prompt if credentials cannot be cached in the state folder.
// Only a failure in the first region fails the whole profile.
func (s *signIns) ask(ctx context.Context, scopes []target.Scope) error {
	if _, err := s.env.AWS(ctx, scopes[0]); err != nil {
		return err
	}
	for _, scope := range scopes[1:] {
		_, _ = s.env.AWS(ctx, scope)
	}
	return nil
}
