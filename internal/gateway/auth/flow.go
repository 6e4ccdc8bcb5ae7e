package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
)

// A Refusal is a sign-in that was declined, as opposed to one that failed. The person may read it. Any
// other error is a fault at the provider or in the configuration.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// A Flow is one run of the OAuth device flow (RFC 8628). Each starts afresh, so a new secret or signing
// key needs no reload. No error of its methods holds a token, the device code or the secret.
type Flow struct {
	// Address is where the person is to enter Code.
	Address string
	Code    string

	settings *policy.SSO
	client   *http.Client
	provider *oidc.Provider
	oauth    oauth2.Config
	device   oauth2.DeviceAuthResponse
}

// Begin asks the provider for a code.
func Begin(ctx context.Context, settings *policy.SSO, transport http.RoundTripper) (*Flow, error) {
	flow := &Flow{settings: settings, client: newClient(transport, settings.Issuer)}
	if err := flow.discover(ctx); err != nil {
		return nil, err
	}
	if err := flow.requestCode(ctx); err != nil {
		return nil, fmt.Errorf("cannot get a code from the provider: %w", err)
	}
	return flow, nil
}

// ReadSecret returns the client's secret, which is empty if none is configured.
func ReadSecret(settings *policy.SSO) (string, error) {
	if settings == nil || settings.ClientSecretFile == "" {
		return "", nil
	}
	content, err := bounded.ReadFile(settings.ClientSecretFile, keys.MaxFileSize)
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		// The path is left out, in case it is the secret itself, pasted by mistake.
		return "", fmt.Errorf("cannot read client_secret_file: %w", pathErr.Err)
	}
	if err != nil {
		return "", fmt.Errorf("cannot read client_secret_file: %w", err)
	}
	secret := strings.TrimSpace(string(content))
	if secret == "" {
		return "", errors.New("client_secret_file is empty")
	}
	return secret, nil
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
	if endpoint.DeviceAuthURL == "" {
		return errors.New("the provider does not offer the device flow")
	}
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

// requestCode stands in for the library's DeviceAuth, which never sends the client's secret.
func (f *Flow) requestCode(ctx context.Context) error {
	form := url.Values{"client_id": {f.oauth.ClientID}, "scope": {strings.Join(f.oauth.Scopes, " ")}}
	inHeader := f.oauth.Endpoint.AuthStyle == oauth2.AuthStyleInHeader
	if f.oauth.ClientSecret != "" && !inHeader {
		form.Set("client_secret", f.oauth.ClientSecret)
	}
	body := strings.NewReader(form.Encode())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, f.oauth.Endpoint.DeviceAuthURL, body)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Accept", "application/json")
	if inHeader {
		request.SetBasicAuth(url.QueryEscape(f.oauth.ClientID), url.QueryEscape(f.oauth.ClientSecret))
	}
	response, err := f.client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()

	decoder := json.NewDecoder(response.Body)
	if response.StatusCode != http.StatusOK {
		var problem struct {
			Code string `json:"error"`
		}
		_ = decoder.Decode(&problem)
		return answerError(response.StatusCode, problem.Code)
	}
	err = decoder.Decode(&f.device)
	f.Address = f.device.VerificationURI
	f.Code = f.device.UserCode
	// The address and the code go to a terminal, so they must be plain text.
	if err != nil || f.device.DeviceCode == "" || !policy.IsName(f.Address) || !policy.IsName(f.Code) {
		return errors.New("its answer is not a device authorization")
	}
	return nil
}

// answerError leaves out the provider's description, which may repeat what was sent.
func answerError(status int, code string) error {
	return fmt.Errorf("it answered with status %d and the error %.40q", status, code)
}

// Wait returns once the person has entered the code, and the provider's token is verified.
func (f *Flow) Wait(ctx context.Context) (policy.SignIn, error) {
	ctx = oidc.ClientContext(ctx, f.client)
	token, err := f.poll(ctx)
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

// maxWait is how long a person has to enter the code, if the provider would allow longer.
const maxWait = 10 * time.Minute

// maxPollFaults lets a sign-in outlast a lost request or a short outage.
const maxPollFaults = 4

const errCodeExpired = Refusal("the code was not entered in time")

func (f *Flow) poll(ctx context.Context) (*oauth2.Token, error) {
	device := f.device
	latest := time.Now().Add(maxWait)
	if device.Expiry.IsZero() || device.Expiry.After(latest) {
		device.Expiry = latest
	}
	for faults := 1; ; faults++ {
		token, err := f.oauth.DeviceAccessToken(ctx, &device)
		switch {
		case err == nil:
			return token, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case !time.Now().Before(device.Expiry):
			return nil, errCodeExpired
		}
		mayPass, err := explainPoll(err)
		if !mayPass || faults == maxPollFaults {
			return nil, err
		}
	}
}

// explainPoll replaces the library's errors that quote the provider's answer.
func explainPoll(err error) (mayPass bool, _ error) {
	const prefix = "cannot get a token from the provider: "
	if _, isNetwork := errors.AsType[*url.Error](err); isNetwork {
		return true, fmt.Errorf(prefix+"%w", err)
	}
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case !ok:
		return false, errors.New(prefix + "its answer is not a token")
	case answer.ErrorCode == "access_denied", answer.ErrorCode == "authorization_declined":
		return false, Refusal("the sign-in was declined at the provider")
	case answer.ErrorCode == "expired_token":
		return false, errCodeExpired
	}
	status := answer.Response.StatusCode
	mayPass = status >= http.StatusInternalServerError || status == http.StatusTooManyRequests
	return mayPass, fmt.Errorf(prefix+"%w", answerError(status, answer.ErrorCode))
}
