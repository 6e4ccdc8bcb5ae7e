package statedir

import "context"

// Renew renews a login whose refresh token works only once. One process at a time holds the named lock, and calls
// refresh only if what it then loads is still not fresh. refresh stores its result.
func Renew[T any](
	ctx context.Context, dir Dir, lock string, load func() (T, error), isFresh func(T) bool, refresh func(T) (T, error),
) (T, error) {
	defer dir.Lock(ctx, lock)()
	stored, err := load()
	if err != nil || isFresh(stored) {
		return stored, err
	}
	renewed, err := refresh(stored)
	if err != nil {
		// The AWS CLI takes no lock, and may have spent the refresh token first.
		if current, err := load(); err == nil && isFresh(current) {
			return current, nil
		}
	}
	return renewed, err
}
