package ssologin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// renewalMargin allows for a slow call and a clock that is a little off.
const renewalMargin = time.Minute

// token is a login, in the AWS CLI's format.
type token struct {
	StartURL              string    `json:"startUrl"`
	Region                string    `json:"region"`
	AccessToken           string    `json:"accessToken"`
	ExpiresAt             timestamp `json:"expiresAt"`
	ClientID              string    `json:"clientId,omitempty"`
	ClientSecret          string    `json:"clientSecret,omitempty"`
	RegistrationExpiresAt timestamp `json:"registrationExpiresAt,omitzero"`
	RefreshToken          string    `json:"refreshToken,omitempty"`
}

// timestamp is written as the AWS CLI writes it now, and also read as its early versions did.
type timestamp time.Time

func (t timestamp) MarshalText() ([]byte, error) {
	return []byte(time.Time(t).UTC().Format(time.RFC3339)), nil
}

func (t *timestamp) UnmarshalText(text []byte) error {
	parsed, ok := ParseTime(string(text))
	if !ok {
		return errors.New("a time cannot be read")
	}
	*t = timestamp(parsed)
	return nil
}

func (t timestamp) remaining() time.Duration { return time.Until(time.Time(t)) }

// lasts reports whether the token is not the rejected one, and is good for that long.
func (t token) lasts(margin time.Duration, rejected string) bool {
	return t.AccessToken != "" && t.AccessToken != rejected && t.ExpiresAt.remaining() > margin
}

func (t token) renewable() bool {
	registered := time.Time(t.RegistrationExpiresAt).IsZero() || t.RegistrationExpiresAt.remaining() > 0
	return t.RefreshToken != "" && t.ClientID != "" && t.ClientSecret != "" && registered
}

// load takes a damaged file for no login, since signing in replaces it.
func (p Portal) load() (token, error) {
	content, err := bounded.ReadFile(p.TokenPath(), awsapi.MaxTokenSize)
	if errors.Is(err, bounded.ErrTooLarge) {
		return token{}, &hint.Error{Problem: "cannot read the SSO login: " + err.Error(), Hint: "Remove that file."}
	}
	if errors.Is(err, fs.ErrPermission) {
		return token{}, &hint.Error{
			Problem: "cannot read the SSO login: " + err.Error(),
			Hint:    "Make that file yours, or remove it. A sign-in under sudo leaves it to root.",
		}
	}
	var stored token
	if json.Unmarshal(content, &stored) != nil {
		return token{}, nil
	}
	return stored, nil
}

// save stores the service's answer over what is known of the login.
func (p Portal) save(login token, issued *ssooidc.CreateTokenOutput) (token, error) {
	if aws.ToString(issued.AccessToken) == "" {
		return token{}, &hint.Error{
			Problem: "IAM Identity Center's answer holds no token",
			Hint:    awsapi.HintNotAWS,
		}
	}
	login.StartURL = p.StartURL
	login.Region = p.Config.Region
	login.AccessToken = *issued.AccessToken
	login.ExpiresAt = timestamp(time.Now().Add(time.Duration(issued.ExpiresIn) * time.Second))
	login.RefreshToken = cmp.Or(aws.ToString(issued.RefreshToken), login.RefreshToken)
	content, err := json.Marshal(login)
	if err != nil {
		return token{}, err
	}
	if err := statedir.WriteFile(p.TokenPath(), content, statedir.WriteOptions{}); err != nil {
		return token{}, p.cannotStore(err)
	}
	return login, nil
}

// Status is what may be shown of a login.
type Status struct {
	Expires   time.Time // zero if there is no login
	Renewable bool      // it has a refresh token
}

// Status reads the stored login. It uses no network.
func (p Portal) Status() (Status, error) {
	stored, err := p.load()
	return Status{Expires: time.Time(stored.ExpiresAt), Renewable: stored.renewable()}, err
}

// ExpiredError says that only a new sign-in can help.
type ExpiredError struct {
	Portal Portal
	// stale is a digest of the expired token, which tells it from a newer one.
	stale string
}

func (*ExpiredError) Error() string { return "the SSO login has expired or is missing" }

func (p Portal) expired(stale token) error {
	return &ExpiredError{Portal: p, stale: statedir.Name(stale.AccessToken)}
}

// superseded reports whether someone has signed in since the error.
func (e *ExpiredError) superseded() bool {
	stored, _ := e.Portal.load()
	return stored.lasts(0, "") && statedir.Name(stored.AccessToken) != e.stale
}

// accessToken returns a token other than the rejected one, renewing the login if need be.
func (p Portal) accessToken(ctx context.Context, rejected string) (string, error) {
	stored, err := p.load()
	if err != nil || stored.lasts(renewalMargin, rejected) {
		return stored.AccessToken, err
	}
	renewed, err := p.renew(ctx, stored, rejected)
	if err != nil && stored.lasts(0, rejected) {
		return stored.AccessToken, nil
	}
	return renewed.AccessToken, err
}

// renew spends the refresh token only if its successor can be stored.
func (p Portal) renew(ctx context.Context, stored token, rejected string) (token, error) {
	if !stored.renewable() {
		return token{}, p.expired(stored)
	}
	if unwritable, ok := errors.AsType[*hint.Error](p.CheckWritable()); ok {
		return token{}, &hint.Error{Problem: "the SSO login needs renewing, but " + unwritable.Problem, Hint: unwritable.Hint}
	}
	isFresh := func(stored token) bool { return stored.lasts(renewalMargin, rejected) }
	refresh := func(stored token) (token, error) { return p.refresh(ctx, stored) }
	return statedir.Renew(ctx, p.own(), p.key()+"-renewal", p.load, isFresh, refresh)
}

func (p Portal) refresh(ctx context.Context, stored token) (token, error) {
	if !stored.renewable() {
		return token{}, p.expired(stored)
	}
	issued, err := p.client().CreateToken(ctx, &ssooidc.CreateTokenInput{
		GrantType:    aws.String(refreshGrant),
		ClientId:     &stored.ClientID,
		ClientSecret: &stored.ClientSecret,
		RefreshToken: &stored.RefreshToken,
	})
	if err == nil {
		return p.save(stored, issued)
	}
	if awsapi.RefusalCode(err) == "" {
		return token{}, err
	}
	return token{}, p.expired(stored)
}

// ParseTime reads a time as the AWS CLI writes it now, as its early versions did, or as date(1) and Python print it.
func ParseTime(text string) (time.Time, bool) {
	text = strings.NewReplacer(" UTC", "Z", "UTC", "Z", " +", "+", " -", "-", " ", "T").Replace(text)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed, true
		}
	}
	return time.Time{}, false
}
