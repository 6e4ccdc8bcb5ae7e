package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/netdial"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// identityTimeout is short, since nothing but the report needs STS.
const identityTimeout = 5 * time.Second

func (d *examination) checkCredentials(ctx context.Context) (string, error) {
	var err error
	if d.aws, err = d.env.AWS(ctx, d.query.Scope); err != nil {
		return "", err
	}
	origin := awsconfig.OriginOf(d.aws)
	found := func(finding string) (string, error) {
		if origin.Warning != nil {
			return "", warning{finding + "; " + origin.Warning.Problem, origin.Warning.Hint}
		}
		return finding, nil
	}
	if d.aws.Region == "" {
		return found("from " + origin.Description)
	}
	ctx, cancel := context.WithTimeout(ctx, identityTimeout)
	defer cancel()
	identity, err := sts.NewFromConfig(d.aws).GetCallerIdentity(ctx, nil)
	if _, refused := errors.AsType[smithy.APIError](err); refused {
		return "", explainRefusal(err, origin)
	} else if err != nil {
		// A later check covers the network, and STS is not needed otherwise.
		return found("from " + origin.Description + ", but STS could not be asked whose they are")
	}
	return found(aws.ToString(identity.Arn) + ", from " + origin.Description)
}

// explainRefusal says which credentials AWS refused, as they may not be the ones meant.
func explainRefusal(err error, origin awsconfig.Origin) error {
	explained := report.Explain(err)
	return &hint.Error{
		Problem: fmt.Sprintf("with %s, %s", origin.Description, explained.Problem),
		Hint:    cmp.Or(origin.Warning, explained).Hint,
	}
}

func (d *examination) checkRegion(context.Context) (string, error) {
	switch region := d.aws.Region; {
	case region == "":
		return "", &hint.Error{Problem: "no AWS region is set", Hint: report.HintRegion}
	case !target.IsRegion(region):
		return "", &hint.Error{Problem: fmt.Sprintf("%q is not a region's name", region), Hint: report.HintRegion}
	default:
		return region, nil
	}
}

func (d *examination) checkSSMEndpoint(ctx context.Context) (string, error) {
	endpoint := awsapi.SSMEndpoint(ctx, d.aws)
	return d.reach(ctx, endpoint.URL, endpoint.Err)
}

// checkMessagesEndpoint has to guess the host: only a session's own URL names it.
func (d *examination) checkMessagesEndpoint(ctx context.Context) (string, error) {
	if given := d.env.Options.MessagesEndpoint; given != "" {
		endpoint, err := awsapi.ParseMessagesEndpoint(given)
		if err != nil {
			return "", err
		}
		return d.reach(ctx, *endpoint, nil)
	}
	sessions := awsapi.SSMEndpoint(ctx, d.aws)
	endpoint := sessions.URL
	if rest, fips := strings.CutPrefix(endpoint.Host, "ssm-fips."); fips {
		return "", warning{
			"FIPS is on, but AWS's reply names this host",
			"To be sure of a FIPS one, use --messages-endpoint ssmmessages-fips." + rest + ".",
		}
	}
	rest, usual := strings.CutPrefix(endpoint.Host, "ssm.")
	if sessions.Err == nil && !usual {
		return "", skipped("a custom ssm endpoint does not say where it is; the tunnel's check covers it")
	}
	endpoint.Host = "ssmmessages." + rest
	return d.reach(ctx, endpoint, sessions.Err)
}

func (d *examination) checkEC2Endpoint(ctx context.Context) (string, error) {
	endpoint := resolve.EC2Endpoint(ctx, d.aws)
	return d.reach(ctx, endpoint.URL, endpoint.Err)
}

func (d *examination) checkInstanceConnectEndpoint(ctx context.Context) (string, error) {
	if delivery := d.env.Options.KeyDelivery; delivery == keys.NoDelivery || delivery == keys.ByRunCommand {
		return "", skipped("not used")
	}
	endpoint := awsapi.InstanceConnectEndpoint(ctx, d.aws, true)
	finding, err := d.reach(ctx, endpoint.URL, endpoint.Err)
	if _, unanswered := errors.AsType[*url.Error](err); unanswered && endpoint.DualStack {
		// A push falls back in the same way.
		endpoint = awsapi.InstanceConnectEndpoint(ctx, d.aws, false)
		finding, err = d.reach(ctx, endpoint.URL, endpoint.Err)
	}
	return finding, login.ExplainUnreachable(err)
}

// reach accepts any HTTP response. It passes on an error in finding the endpoint.
func (d *examination) reach(ctx context.Context, endpoint url.URL, err error) (string, error) {
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, endpoint.String(), nil)
	if err != nil {
		return "", err
	}
	response, err := d.aws.HTTPClient.Do(request)
	if err != nil {
		return "", &hint.Error{
			Problem: fmt.Sprintf("cannot reach %s: %v", endpoint.Host, errors.Unwrap(err)),
			Hint:    report.Explain(err).Hint,
			Err:     err,
		}
	}
	_ = response.Body.Close()
	return endpoint.Host + netdial.DescribePath(endpoint, d.env.State), nil
}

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
