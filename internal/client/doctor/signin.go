package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
)

// checkSignIn looks ahead, since the credentials can outlive the login that they came from.
func (d *examination) checkSignIn(context.Context) (string, error) {
	portal := awsconfig.OriginOf(d.aws).Portal
	if portal == nil {
		return "", skipped("SSO is not used")
	}
	status, err := portal.Status()
	if err == nil {
		err = portal.CheckWritable()
	}
	if err != nil {
		explained := report.Explain(err)
		return "", warning{explained.Problem, explained.Hint}
	}

	remaining := time.Until(status.Expires)
	switch {
	case status.Renewable:
		return portal.Name() + ", renewed for as long as the portal's session lasts", nil
	case remaining <= 0:
		profile := awsconfig.Options{Profile: d.query.Scope.Profile}.ProfileName()
		return "", warning{
			fmt.Sprintf("the SSO login to %s has expired", portal.Name()),
			fmt.Sprintf("Run `%s`.", awsconfig.LoginCommand(profile)),
		}
	}
	return fmt.Sprintf("%s, for another %.0f minutes, with no renewal", portal.Name(), remaining.Minutes()), nil
}
