package consolelogin

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io/fs"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/signin/types"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// token is a session, in the AWS CLI's format.
type token struct {
	AccessToken  accessToken `json:"accessToken"`
	RefreshToken string      `json:"refreshToken"`
	ClientID     string      `json:"clientId"`
	DPoPKey      string      `json:"dpopKey"`
	IDToken      string      `json:"idToken"`
	// SignInRegion is the SDKs' field. The AWS CLI keeps it through a renewal, and drops it at a new login.
	SignInRegion string `json:"signInRegion"`

	// fields is the whole file, so that a renewal loses nothing that other tools wrote.
	fields map[string]any
}

type accessToken struct {
	AccessKeyID     string    `json:"accessKeyId"`
	SecretAccessKey string    `json:"secretAccessKey"`
	SessionToken    string    `json:"sessionToken"`
	AccountID       string    `json:"accountId"`
	ExpiresAt       time.Time `json:"expiresAt"`
}

func (t token) credentials() aws.Credentials {
	return aws.Credentials{
		AccessKeyID:     t.AccessToken.AccessKeyID,
		SecretAccessKey: t.AccessToken.SecretAccessKey,
		SessionToken:    t.AccessToken.SessionToken,
		AccountID:       t.AccessToken.AccountID,
		CanExpire:       true,
		Expires:         t.AccessToken.ExpiresAt,
		Source:          "aws login",
	}
}

// issuersRegion returns the region in the host name of the ID token's issuer, if it has one. AWS does not promise that.
func (t token) issuersRegion() string {
	_, rest, _ := strings.Cut(t.IDToken, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, _ := base64.RawURLEncoding.DecodeString(strings.TrimRight(encoded, "="))
	var claims struct{ Iss string }
	_ = json.Unmarshal(payload, &claims)
	issuer, err := url.Parse(claims.Iss)
	if err != nil {
		return ""
	}
	for label := range strings.SplitSeq(issuer.Hostname(), ".") {
		if target.IsKnownRegionForm(label) {
			return label
		}
	}
	return ""
}

func (s Session) load() (token, error) {
	content, err := bounded.ReadFile(s.Path(), awsapi.MaxTokenSize)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return token{}, &EndedError{"is missing"}
	case err != nil:
		return token{}, &hint.Error{
			Problem: "cannot read the console login: " + err.Error(),
			Hint:    "Remove that file, and run `aws login` as yourself.",
		}
	}
	var stored token
	if json.Unmarshal(content, &stored) != nil || json.Unmarshal(content, &stored.fields) != nil ||
		stored.RefreshToken == "" {
		return token{}, &EndedError{"is damaged in " + s.Path()}
	}
	return stored, nil
}

// save stores the service's answer over the session.
func (s Session) save(stored token, issued *types.CreateOAuth2TokenResponseBody, region string) (token, error) {
	if issued == nil || issued.AccessToken == nil || aws.ToString(issued.AccessToken.AccessKeyId) == "" {
		return token{}, &hint.Error{
			Problem: "the answer to the console login's renewal holds no credentials",
			Hint:    awsapi.HintNotAWS,
		}
	}
	lifetime := time.Duration(aws.ToInt32(issued.ExpiresIn)) * time.Second
	stored.AccessToken = accessToken{
		AccessKeyID:     *issued.AccessToken.AccessKeyId,
		SecretAccessKey: aws.ToString(issued.AccessToken.SecretAccessKey),
		SessionToken:    aws.ToString(issued.AccessToken.SessionToken),
		AccountID:       stored.AccessToken.AccountID,
		ExpiresAt:       time.Now().Add(lifetime).UTC().Truncate(time.Second),
	}
	stored.fields["accessToken"] = stored.AccessToken
	stored.fields["refreshToken"] = cmp.Or(aws.ToString(issued.RefreshToken), stored.RefreshToken)
	stored.fields["signInRegion"] = region
	content, err := json.Marshal(stored.fields)
	if err != nil {
		return token{}, err
	}
	if err := statedir.WriteFile(s.Path(), content, statedir.WriteOptions{Durable: true}); err != nil {
		return token{}, s.cannotStore(err)
	}
	return stored, nil
}
