package ssologin

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// browserRequestTimeout frees the connections that a browser opens in advance and never uses.
const browserRequestTimeout = 30 * time.Second

// The redirect goes where the AWS CLI's does, which AWS is known to allow.
const (
	loopback     = "127.0.0.1"
	callbackPath = "/oauth/callback"
)

// authorizeByRedirect is RFC 7636's flow: the browser brings a code to a port of ours.
func (p Portal) authorizeByRedirect(
	ctx context.Context, client registration, request Request,
) (*ssooidc.CreateTokenOutput, error) {
	page, err := p.endpoint(ctx)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return nil, fmt.Errorf("cannot listen for the browser: %w", err)
	}
	callback := &callback{state: rand.Text(), answers: make(chan url.Values, 1), onStray: sync.OnceFunc(request.OnStray)}
	server := &http.Server{Handler: callback, ReadHeaderTimeout: browserRequestTimeout}
	go func() { _ = server.Serve(listener) }()
	defer func() { _ = server.Close() }()

	redirect := "http://" + listener.Addr().String() + callbackPath
	verifier := rand.Text() + rand.Text()
	challenge := sha256.Sum256([]byte(verifier))
	query := url.Values{
		"response_type":         {"code"},
		"client_id":             {client.ID},
		"redirect_uri":          {redirect},
		"state":                 {callback.state},
		"code_challenge_method": {"S256"},
		"code_challenge":        {base64.RawURLEncoding.EncodeToString(challenge[:])},
		"scopes":                {strings.Join(p.scopes(), " ")},
	}
	page.Path = "/authorize"
	page.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	request.Show(Page{URL: page.String()})

	code, err := callback.await(ctx)
	if err != nil {
		return nil, err
	}
	return p.client().CreateToken(ctx, &ssooidc.CreateTokenInput{
		GrantType:    aws.String(codeGrant),
		ClientId:     &client.ID,
		ClientSecret: &client.Secret,
		RedirectUri:  &redirect,
		CodeVerifier: &verifier,
		Code:         &code,
	})
}

// endpoint is the service's address. The page that authorizes is there too, though not in the API's model.
func (p Portal) endpoint(ctx context.Context) (url.URL, error) {
	o := p.client().Options()
	endpoint, err := o.EndpointResolverV2.ResolveEndpoint(ctx, ssooidc.EndpointParameters{
		Region:       &o.Region,
		Endpoint:     o.BaseEndpoint,
		UseFIPS:      aws.Bool(o.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled),
		UseDualStack: aws.Bool(o.EndpointOptions.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled),
	})
	return endpoint.URI, err
}

// callback receives the browser when it comes back.
type callback struct {
	state   string
	answers chan url.Values
	onStray func()
}

func (c *callback) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := r.URL.Query()
	if r.URL.Path != callbackPath || !answer.Has("code") && !answer.Has("error") {
		http.NotFound(w, r)
		return
	}
	// A refusal grants nothing, so it is believed even if AWS leaves the state out of it.
	bareRefusal := answer.Has("error") && !answer.Has("state")
	if !bareRefusal && subtle.ConstantTimeCompare([]byte(answer.Get("state")), []byte(c.state)) != 1 {
		c.onStray()
		http.Error(w, "This page belongs to another sign-in. Use the address in the terminal.", http.StatusBadRequest)
		return
	}

	text := "ssm-proxy has your approval. You can close this page.\n"
	if answer.Has("error") {
		text = "ssm-proxy was not signed in. The terminal says more.\n"
	}
	// The page must be complete before the answer lets the server close.
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Content-Length", fmt.Sprint(len(text)))
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
	select {
	case c.answers <- answer:
	default:
	}
}

func (c *callback) await(ctx context.Context) (code string, err error) {
	var answer url.Values
	select {
	case answer = <-c.answers:
	case <-ctx.Done():
		return "", ctx.Err()
	}
	switch {
	case !answer.Has("error"):
		return answer.Get("code"), nil
	case answer.Get("error") == "access_denied":
		return "", errDenied
	}
	return "", &hint.Error{
		Problem: fmt.Sprintf("the sign-in page reports %.80q", answer.Get("error")),
		Hint:    "Try again. If it persists, check sso_start_url, sso_region and sso_registration_scopes.",
	}
}
