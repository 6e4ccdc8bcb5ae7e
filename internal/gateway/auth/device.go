package auth

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

// requestCode stands in for the library's DeviceAuth, which never sends the client's secret.
func (f *Flow) requestCode(ctx context.Context) error {
	if f.oauth.Endpoint.DeviceAuthURL == "" {
		return errors.New("the provider does not offer the device flow")
	}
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
		mayPass, err := explainTokenError(err)
		if !mayPass || faults == maxPollFaults {
			return nil, err
		}
	}
}
