package auth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

// A Refusal is a sign-in that was declined, as opposed to one that failed. The person may read it. Any
// other error is a fault at the provider or in the configuration.
type Refusal string

func (r Refusal) Error() string { return string(r) }

const errDeclined = Refusal("the sign-in was declined at the provider")

// A Flow is one run of the authorization code flow with PKCE, or of the device flow (RFC 8628). Each starts
// afresh, so a new secret or signing key needs no reload. No error of its methods holds a token, a code or the secret.
type Flow struct {
	// Address is where the person is to sign in. Only the device flow has a Code to enter there.
	Address string
	Code    string

	settings *policy.SSO
	client   *http.Client
	provider *oidc.Provider
	oauth    oauth2.Config
	device   oauth2.DeviceAuthResponse
	redirect *redirect // nil in the device flow
}

// Begin finds out where the person is to go.
func Begin(ctx context.Context, settings *policy.SSO, transport http.RoundTripper) (*Flow, error) {
	flow, err := newFlow(ctx, settings, transport)
	if err != nil {
		return nil, err
	}
	if settings.Flow == policy.Redirect {
		if err := flow.expectRedirect(settings.RedirectURI(), rand.Text()); err != nil {
			return nil, err
		}
		return flow, flow.CheckClient(ctx)
	}
	if err := flow.requestCode(ctx); err != nil {
		return nil, fmt.Errorf("cannot get a code from the provider: %w", err)
	}
	return flow, nil
}

func newFlow(ctx context.Context, settings *policy.SSO, transport http.RoundTripper) (*Flow, error) {
	flow := &Flow{settings: settings, client: newClient(transport, settings.Issuer)}
	return flow, flow.discover(ctx)
}

// ReadSecret returns the client's secret, which is empty if none is configured.
func ReadSecret(settings *policy.SSO) (string, error) {
	if settings == nil || settings.ClientSecretFile == "" {
		return "", nil
	}
	return config.ReadSecret("client_secret_file", settings.ClientSecretFile)
}

func (f *Flow) discover(ctx context.Context) error {
	secret, err := ReadSecret(f.settings)
	if err != nil {
		return err
	}
	f.provider, err = oidc.NewProvider(oidc.ClientContext(ctx, f.client), f.settings.Issuer)
	if err != nil {
		return fmt.Errorf("cannot read the provider's settings: %w", err)
	}
	var supported struct {
		Scopes      []string `json:"scopes_supported"`
		AuthMethods []string `json:"token_endpoint_auth_methods_supported"`
	}
	if err := f.provider.Claims(&supported); err != nil {
		return fmt.Errorf("cannot read the provider's settings: %w", err)
	}
	endpoint := f.provider.Endpoint()
	// Left to guess, the library would send every poll twice.
	endpoint.AuthStyle = oauth2.AuthStyleInHeader
	if secret == "" || slices.Contains(supported.AuthMethods, "client_secret_post") {
		endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	scopes := f.settings.Scopes
	if scopes == nil {
		scopes = defaultScopes(supported.Scopes)
	}
	f.oauth = oauth2.Config{ClientID: f.settings.ClientID, ClientSecret: secret, Endpoint: endpoint, Scopes: scopes}
	return nil
}

// defaultScopes asks for groups only where that is a scope, since some providers refuse one that they do not know.
func defaultScopes(supported []string) []string {
	scopes := []string{"openid", "email", "profile"}
	if slices.Contains(supported, "groups") {
		return append(scopes, "groups")
	}
	return scopes
}

// answerError leaves out the provider's description, which may repeat what was sent.
func answerError(status int, code string) error {
	return fmt.Errorf("it answered with status %d and the error %.40q", status, code)
}

// Wait returns once the person has signed in, and the provider's token is verified.
func (f *Flow) Wait(ctx context.Context) (policy.SignIn, error) {
	ctx = oidc.ClientContext(ctx, f.client)
	await := f.poll
	if f.redirect != nil {
		await = f.awaitRedirect
	}
	token, err := await(ctx)
	if err != nil {
		return policy.SignIn{}, err
	}
	signIn, err := f.identify(ctx, token)
	if err != nil {
		return policy.SignIn{}, err
	}
	signIn.Provider = f.settings.Provider()
	signIn.Since = time.Now().UTC()
	signIn.Until = signIn.Since.Add(time.Duration(f.settings.ValidFor))
	return signIn, nil
}

// explainTokenError replaces the library's errors that quote the provider's answer.
func explainTokenError(err error) (mayPass bool, _ error) {
	const prefix = "cannot get a token from the provider: "
	if _, isNetwork := errors.AsType[*url.Error](err); isNetwork {
		return true, fmt.Errorf(prefix+"%w", err)
	}
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case !ok:
		return false, errors.New(prefix + "its answer is not a token")
	case answer.ErrorCode == "access_denied", answer.ErrorCode == "authorization_declined":
		return false, errDeclined
	case answer.ErrorCode == "expired_token":
		return false, errCodeExpired
	}
	status := answer.Response.StatusCode
	mayPass = status >= http.StatusInternalServerError || status == http.StatusTooManyRequests
	return mayPass, fmt.Errorf(prefix+"%w", answerError(status, answer.ErrorCode))
}

// maxWait is how long a person has to sign in, if the provider would allow longer.
const maxWait = 10 * time.Minute
