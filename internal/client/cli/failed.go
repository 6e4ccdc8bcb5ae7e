package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Failed says which action an error stopped, and in which region and profile.
func (e *Env) Failed(action string, scope target.Scope, err error) error {
	if err == nil || errors.Is(err, report.ErrReported) {
		return err
	}
	return fmt.Errorf("%s %s: %w", action, e.Describe(scope), err)
}

// FailedOn is Failed for a query, whose name may have been looked for in several regions.
func (e *Env) FailedOn(action string, query target.Query, err error) error {
	if err == nil || errors.Is(err, report.ErrReported) || len(query.Regions) < 2 || target.IsID(query.Name) {
		return e.Failed(action, query.Scope, err)
	}
	regions := strings.Join(query.Regions, ",")
	return fmt.Errorf("%s (regions %s, profile %s): %w", action, regions, profileName(query.Scope), err)
}

// Describe names the region and profile in effect in a scope, in parentheses.
func (e *Env) Describe(scope target.Scope) string {
	// If it fails, the scope and the environment are all that is known.
	config, _ := e.Accounts.Config(context.Background(), scope)
	region := cmp.Or(config.Region, scope.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), "not set")
	profile := profileName(scope)
	if unused := awsconfig.OriginOf(config).Overrides; unused != "" {
		profile = unused + " overridden by the environment's credentials"
	}
	return fmt.Sprintf("(region %s, profile %s)", region, profile)
}

func profileName(scope target.Scope) string {
	return awsconfig.Options{Profile: scope.Profile}.ProfileName()
}

// Warn warns of what Failed would return.
func (e *Env) Warn(action string, scope target.Scope, err error) {
	e.Out.Warn(e.Failed(action, scope, err))
}
