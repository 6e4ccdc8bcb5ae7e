package complete

import (
	"cmp"
	"context"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const (
	// cacheLife covers the typing of a few commands. Machines come and go, so it is no longer.
	cacheLife = time.Minute
	// sweepAge is when the files of credentials that are no longer used are deleted.
	sweepAge = time.Hour
)

// A listing is what one region of one account held a moment ago.
type listing struct {
	Region   string    `json:"region"`
	Fetched  time.Time `json:"fetched"`
	Machines []machine `json:"machines"`
}

type machine struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// State is empty for a node outside EC2.
	State string `json:"state"`
	// Hostname is a node's other name.
	Hostname string `json:"hostname,omitempty"`
}

func cacheDir(env *cli.Env) statedir.Dir { return env.State.Sub("names") }

// A cacheFile holds the listing of one scope.
type cacheFile struct {
	dir          statedir.Dir
	name, region string
}

// cacheFor goes by what selects the credentials, not by the profile's name, which can come to mean another account.
func cacheFor(ctx context.Context, env *cli.Env, scope target.Scope) (cacheFile, error) {
	// Without the region, a profile is read just once.
	config, err := env.Accounts.Config(ctx, target.Scope{Profile: scope.Profile})
	if err != nil {
		return cacheFile{}, err
	}
	region := cmp.Or(scope.Region, config.Region)
	if region == "" {
		return cacheFile{}, target.ErrNoRegion
	}
	return cacheFile{cacheDir(env), statedir.Name(awsconfig.Fingerprint(config), region), region}, nil
}

func (f cacheFile) load() (cached listing, fresh bool) {
	cached, err := statedir.Load[listing](f.dir, f.name)
	age := time.Since(cached.Fetched)
	return cached, err == nil && age >= 0 && age < cacheLife
}

// save fails silently, since that costs only the next completion's speed.
func (f cacheFile) save(fetched listing) { _ = statedir.Save(f.dir, f.name, fetched) }
