package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go/middleware"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// callTimeout keeps one place that hangs from holding up the others. It applies to each call with its retries, so a
// large fleet may take as many pages as it needs.
const callTimeout = 20 * time.Second

var errNoAnswer = &hint.Error{
	Problem: fmt.Sprintf("there was no answer within %v", callTimeout),
	Hint:    "Try it alone, with --profile and --region, which waits longer.",
}

// impatient is a Source whose calls give up after callTimeout.
type impatient struct{ awsapi.Source }

func (s impatient) Config(ctx context.Context, scope target.Scope) (aws.Config, error) {
	config, err := s.Source.Config(ctx, scope)
	config.APIOptions = append(slices.Clip(config.APIOptions), func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("AnswerLimit", limitCall), middleware.Before)
	})
	return config, err
}

func limitCall(
	ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, errNoAnswer)
	defer cancel()
	out, metadata, err := next.HandleInitialize(ctx, in)
	if err != nil && errors.Is(context.Cause(ctx), errNoAnswer) {
		err = errNoAnswer
	}
	return out, metadata, err
}

// signIns gets the credentials of many profiles at once, but lets only one of them question the user at a time.
type signIns struct {
	env *cli.Env
	// alone says that there is just one profile, which holds up no other.
	alone bool

	asking sync.Mutex
	// successes counts the turns at asking that ended well. Each may have signed other profiles in too.
	successes atomic.Int64
}

// open returns an Env that has credentials for the scopes, which are those of one profile.
func (s *signIns) open(ctx context.Context, scopes []target.Scope) (*cli.Env, error) {
	if s.alone {
		return s.env, s.ask(ctx, scopes)
	}
	for {
		successes := s.successes.Load()
		err := s.tryQuietly(ctx, scopes)
		if err == nil || errors.Is(err, errNoAnswer) {
			return s.env.Quiet(), err
		}
		if asked, err := s.askInTurn(ctx, scopes, successes); asked {
			return s.env, err
		}
	}
}

// tryQuietly succeeds if any region does. The listing of another then reports its own failure.
func (s *signIns) tryQuietly(ctx context.Context, scopes []target.Scope) error {
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, errNoAnswer)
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

// askInTurn does not ask if another profile has succeeded since the count was taken.
func (s *signIns) askInTurn(ctx context.Context, scopes []target.Scope, successes int64) (asked bool, err error) {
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

// ask takes the regions one by one, since each could have a question where the state folder cannot be written.
// Only the first one's failure is the whole profile's.
func (s *signIns) ask(ctx context.Context, scopes []target.Scope) error {
	if _, err := s.env.AWS(ctx, scopes[0]); err != nil {
		return err
	}
	for _, scope := range scopes[1:] {
		_, _ = s.env.AWS(ctx, scope)
	}
	return nil
}
