package awsconfig

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/consolelogin"
)

// consoleLogin is what `aws login` leaves. It has a cache of its own.
func (r *resolver) consoleLogin(p profile) source {
	session := consolelogin.Session{
		Name:       p.word("login_session"),
		Folder:     awsFolder("login/cache"),
		Regions:    r.loginRegions(p),
		Config:     r.config,
		Acceptable: r.owner.acceptable,
	}
	if folder := os.Getenv("AWS_LOGIN_CACHE_DIRECTORY"); folder != "" {
		session.Folder = expandPath(folder)
	}
	retrieve := func(ctx context.Context) (aws.Credentials, error) {
		fetched, err := session.Retrieve(ctx)
		if ended, ok := errors.AsType[*consolelogin.EndedError](err); ok {
			err = r.owner.signInNeeded(session.Path(), ended.Error(), runConsoleLogin(p))
		}
		return fetched, err
	}
	// A logout thus takes effect on our cache of a role that was assumed with the session.
	_, statErr := os.Stat(session.Path())
	return source{
		provider:    aws.CredentialsProviderFunc(retrieve),
		description: "the console login of profile " + p.name,
		identity:    []string{session.Name, fmt.Sprint(statErr == nil)},
	}
}

// loginRegions returns where `aws login` may have run, most likely first. It takes its region
// from a flag, a variable or the profile, and every profile of the session stores it in the same file.
func (r *resolver) loginRegions(p profile) []string {
	regions := []string{p.word("region"), variablesRegion(), r.selected.word("region"), r.config.Region}
	for _, name := range slices.Sorted(maps.Keys(r.files.config)) {
		if other := r.files.config[name]; other.word("login_session") == p.word("login_session") {
			regions = append(regions, other.word("region"))
		}
	}
	return regions
}

func runConsoleLogin(p profile) string {
	return fmt.Sprintf("Run `aws login --profile %s`.", quoteForShell(p.name))
}
