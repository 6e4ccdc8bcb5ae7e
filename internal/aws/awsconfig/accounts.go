package awsconfig

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// unusedRoleLife is as long as a role's credentials last, so nothing of use is forgotten after it.
const unusedRoleLife = time.Hour

// Accounts is a Source that loads each configuration once, so that all who use a scope
// share its credentials and connections. It is safe for concurrent use.
type Accounts struct {
	options Options
	// roleSession is the session name in a scope's role.
	roleSession string
	*loaded
}

type loaded struct {
	mu       sync.Mutex
	profiles map[target.Scope]aws.Config
	roles    map[roleSession]*assumedRole
	sweptAt  time.Time
}

type roleSession struct {
	scope target.Scope
	name  string
}

type assumedRole struct {
	config aws.Config
	usedAt time.Time
}

// NewAccounts reads no file. If options name a region, credentials come from there,
// whichever region a scope uses them in.
func NewAccounts(options Options) Accounts {
	return Accounts{
		options: options,
		loaded:  &loaded{profiles: map[target.Scope]aws.Config{}, roles: map[roleSession]*assumedRole{}},
	}
}

// As returns the same accounts, for someone who is to show under a name of their own in
// a scope's role.
func (a Accounts) As(sessionName string) Accounts {
	a.roleSession = sessionName
	return a
}

// Config returns the configuration for a scope.
func (a Accounts) Config(ctx context.Context, scope target.Scope) (aws.Config, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	config, err := a.profileLocked(ctx, scope)
	if err != nil {
		return aws.Config{}, err
	}
	config.Region = cmp.Or(scope.Region, config.Region)
	if scope.Role == "" {
		return config, nil
	}
	key := roleSession{scope, a.roleSession}
	if _, known := a.roles[key]; !known {
		a.forgetUnusedRolesLocked()
		a.roles[key] = &assumedRole{config: assumeRole(config, scope.Role, scope.ExternalID, a.roleSession)}
	}
	a.roles[key].usedAt = time.Now()
	return a.roles[key].config, nil
}

// forgetUnusedRolesLocked keeps a gateway from remembering every user who ever came.
func (a Accounts) forgetUnusedRolesLocked() {
	if time.Since(a.sweptAt) < unusedRoleLife {
		return
	}
	a.sweptAt = time.Now()
	maps.DeleteFunc(a.roles, func(_ roleSession, role *assumedRole) bool {
		return time.Since(role.usedAt) > unusedRoleLife
	})
}

func (a Accounts) profileLocked(ctx context.Context, scope target.Scope) (aws.Config, error) {
	options := a.options
	options.Profile = cmp.Or(scope.Profile, options.Profile)
	options.Region = cmp.Or(options.Region, scope.Region)
	key := target.Scope{Profile: options.Profile, Region: options.Region}
	if config, known := a.profiles[key]; known {
		return config, nil
	}
	config, err := Load(ctx, options)
	if err == nil {
		a.profiles[key] = config
	}
	return config, err
}
