package ssologin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

const (
	// registrationMargin keeps a new login from using a client that soon expires, which would end its renewals.
	registrationMargin = 7 * 24 * time.Hour

	codeGrant    = "authorization_code"
	deviceGrant  = "urn:ietf:params:oauth:grant-type:device_code"
	refreshGrant = "refresh_token"

	// accountScope is what role credentials need. Asking for a scope also brings a refresh token.
	accountScope = "sso:account:access"
)

// A Page is where the user approves a sign-in.
type Page struct {
	URL string
	// Code is what the page must show. Without one, only a browser on this machine will do.
	Code string
}

// A Request says how to sign in.
type Request struct {
	UseDeviceCode bool
	// Show sends the user to the page. It must not wait for the approval.
	Show func(Page)
	// OnStray is told of a browser that comes back from some other sign-in, and is turned away.
	OnStray func()
}

var (
	errDenied = &hint.Error{
		Problem: "the sign-in was denied",
		Hint:    "Try again, and allow access on the page. If it does not let you, ask your administrator.",
	}
	errTooLate = &hint.Error{
		Problem: "the sign-in was not approved in time",
		Hint:    "Try again, and approve it on the page within a few minutes.",
	}
)

// SignIn gets a new login and stores it. Until it succeeds, any earlier login stays.
func (p Portal) SignIn(ctx context.Context, request Request) error {
	if err := p.CheckWritable(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, approvalTimeout, errTooLate)
	defer cancel()

	// As in the AWS CLI, only an sso-session can do without a device code.
	request.UseDeviceCode = request.UseDeviceCode || p.Session == ""
	err := p.attempt(ctx, request)
	if errors.Is(err, errClientForgotten) {
		err = p.attempt(ctx, request)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return p.explain(err)
}

func (p Portal) attempt(ctx context.Context, request Request) error {
	authorize, grant := p.authorizeByRedirect, codeGrant
	if request.UseDeviceCode {
		authorize, grant = p.authorizeByDeviceCode, deviceGrant
	}
	record := statedir.Name(slices.Concat([]string{p.Session, p.StartURL, p.Config.Region, grant}, p.Scopes)...) + ".json"
	client, err := statedir.Load[registration](p.own(), record)
	if err != nil || time.Until(client.Expires) < registrationMargin {
		if client, err = p.register(ctx, grant); err != nil {
			return err
		}
	}
	// Only the browser may learn that AWS has dropped a client, so one is kept only while it works.
	_ = os.Remove(p.own().Path(record))
	issued, err := authorize(ctx, client, request)
	if err != nil {
		return err
	}
	_ = statedir.Save(p.own(), record, client)
	login := token{ClientID: client.ID, ClientSecret: client.Secret, RegistrationExpiresAt: timestamp(client.Expires)}
	_, err = p.save(login, issued)
	return err
}

// registration is this program, as a client of one portal.
type registration struct {
	ID      string    `json:"id"`
	Secret  string    `json:"secret"`
	Expires time.Time `json:"expires"`
}

// scopes are none for a profile with no sso-session, whose login the AWS CLI does not renew.
func (p Portal) scopes() []string {
	if len(p.Scopes) == 0 && p.Session != "" {
		return []string{accountScope}
	}
	return p.Scopes
}

func (p Portal) register(ctx context.Context, grant string) (registration, error) {
	input := &ssooidc.RegisterClientInput{
		ClientName: aws.String("ssm-proxy"),
		ClientType: aws.String("public"),
		Scopes:     p.scopes(),
	}
	if grant == codeGrant {
		input.GrantTypes = []string{codeGrant, refreshGrant}
		input.RedirectUris = []string{"http://" + loopback + callbackPath}
		input.IssuerUrl = &p.StartURL
	}
	out, err := p.client().RegisterClient(ctx, input)
	if err != nil {
		return registration{}, err
	}
	return registration{
		ID:      aws.ToString(out.ClientId),
		Secret:  aws.ToString(out.ClientSecret),
		Expires: time.Unix(out.ClientSecretExpiresAt, 0),
	}, nil
}

// explain gives a refusal's code alone, since its text may quote the request's secrets.
func (p Portal) explain(err error) error {
	switch code := awsapi.RefusalCode(err); code {
	case "":
		return err
	case "AccessDeniedException":
		return errDenied
	case "ExpiredTokenException":
		return errTooLate
	case "InvalidGrantException":
		return &hint.Error{Problem: "the sign-in's code has expired or has been used", Hint: "Try again."}
	case "InvalidScopeException":
		return &hint.Error{
			Problem: fmt.Sprintf("IAM Identity Center refuses the scopes %q", p.scopes()),
			Hint:    "Set sso_registration_scopes to " + accountScope + ".",
		}
	default:
		return &hint.Error{
			Problem: fmt.Sprintf("IAM Identity Center in %s refuses a sign-in to %s: %s", p.Config.Region, p.StartURL, code),
			Hint:    "Check sso_start_url and sso_region against the access portal. The URL must be AWS's, not an alias.",
		}
	}
}
