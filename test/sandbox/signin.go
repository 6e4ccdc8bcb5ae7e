package sandbox

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// CreateOAuth2Token is AWS Sign-In's operation, with which `aws login` makes a session and clients renew it.
// The call is unsigned, so its Region is the host name's. That needs Options.RealNames, and
// under any other name it is the Sandbox's own.
const CreateOAuth2Token Operation = "CreateOAuth2Token"

const (
	consoleClientID = "arn:aws:signin:::devtools/same-device"
	consoleLifetime = 15 * time.Minute
	signInDomain    = ".signin.aws.amazon.com"
)

var signInService = service{"signin", restJSON}

// ConsoleLogin describes a session that `aws login` made long enough ago to need renewing.
type ConsoleLogin struct {
	// User is an IAM user of Account.
	User string
	// Region is the only one that renews the session. The default is the Sandbox's.
	Region string
	// IssuerNamesRegion puts the region in the ID token's issuer. Whether AWS does is unknown.
	IssuerNamesRegion bool
}

// Session returns the value for a profile's login_session.
func (l ConsoleLogin) Session() string { return "arn:aws:iam::" + Account + ":user/" + l.User }

func (l ConsoleLogin) idToken() string {
	issuer := strings.TrimPrefix(signInDomain, ".")
	if l.IssuerNamesRegion {
		issuer = l.Region + signInDomain
	}
	claims := fmt.Appendf(nil, `{"sub":%q,"iss":"https://%s/signin"}`, l.Session(), issuer)
	return "e30." + base64.RawURLEncoding.EncodeToString(claims) + ".unsigned"
}

type consoleSession struct {
	ConsoleLogin
	key   *ecdsa.PublicKey
	ended bool
}

// consoleLogins is the state of AWS Sign-In. Its zero value is ready for use.
type consoleLogins struct {
	mu sync.Mutex
	// byRefreshToken has each session under its latest token, which works once.
	byRefreshToken map[string]*consoleSession
	// byCode has the queries of the sign-in pages whose codes are still unused.
	byCode   map[string]url.Values
	proofIDs []string
}

func (l *consoleLogins) addLocked(session *consoleSession) (refreshToken string) {
	if l.byRefreshToken == nil {
		l.byRefreshToken = map[string]*consoleSession{}
	}
	refreshToken = newSecret()
	l.byRefreshToken[refreshToken] = session
	return refreshToken
}

// servePage approves the page that `aws login` opens at once, as the user "console".
func (l *consoleLogins) servePage(w http.ResponseWriter, r *http.Request) (served bool) {
	if r.URL.Path != "/v1/authorize" {
		return false
	}
	query := r.URL.Query()
	back, err := url.Parse(query.Get("redirect_uri"))
	if err != nil || back.Hostname() != "127.0.0.1" || query.Get("client_id") != consoleClientID {
		http.Error(w, "the sandbox serves only a sign-in on the same device", http.StatusBadRequest)
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byCode == nil {
		l.byCode = map[string]url.Values{}
	}
	code := newSecret()
	l.byCode[code] = query
	back.RawQuery = url.Values{"code": {code}, "state": {query.Get("state")}}.Encode()
	http.Redirect(w, r, back.String(), http.StatusFound)
	return true
}

// AddConsoleLogin writes the session to the clients' cache as the AWS CLI does, and returns the file's path.
func (s *Sandbox) AddConsoleLogin(login ConsoleLogin) (string, error) {
	login.Region = cmp.Or(login.Region, s.opts.Region)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return "", err
	}
	s.signIn.mu.Lock()
	defer s.signIn.mu.Unlock()
	refreshToken := s.signIn.addLocked(&consoleSession{ConsoleLogin: login, key: &key.PublicKey})
	content, err := json.Marshal(map[string]any{
		"accessToken": map[string]string{
			"accessKeyId": "EXPIRED", "secretAccessKey": newSecret(), "sessionToken": newSecret(),
			"accountId": Account, "expiresAt": "2020-01-01T00:00:00Z",
		},
		"tokenType":    "aws_sigv4",
		"clientId":     consoleClientID,
		"refreshToken": refreshToken,
		"idToken":      login.idToken(),
		"dpopKey":      string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})),
	})
	if err != nil {
		return "", err
	}
	path := filepath.Join(s.Home(), ".aws", "login", "cache", hexDigest([]byte(login.Session()))+".json")
	return path, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600))
}

// EndConsoleLogins makes every session so far reach the end of its twelve hours.
func (s *Sandbox) EndConsoleLogins() {
	s.signIn.mu.Lock()
	defer s.signIn.mu.Unlock()
	for _, session := range s.signIn.byRefreshToken {
		session.ended = true
	}
}

type consoleGrant struct{ ClientID, GrantType, RefreshToken, Code, CodeVerifier, RedirectURI string }

func (s *Sandbox) createOAuth2Token(r *request) action {
	var in consoleGrant
	r.decode(&in)
	r.call.Target, r.call.Region = in.GrantType, s.opts.Region
	if region, named := strings.CutSuffix(r.Host, signInDomain); named {
		r.call.Region = region
	}
	return func() (reply, *apiError) {
		logins := &s.signIn
		logins.mu.Lock()
		defer logins.mu.Unlock()
		session := logins.grantedLocked(r, in)
		switch {
		case session == nil:
			return nil, badRequest("ValidationException/INVALID_REQUEST", "The authorization grant is invalid.")
		case session.ended:
			return nil, &apiError{http.StatusUnauthorized, "AccessDeniedException/TOKEN_EXPIRED", "It has expired."}
		}
		delete(logins.byRefreshToken, in.RefreshToken)
		delete(logins.byCode, in.Code)

		lifetime := min(cmp.Or(s.opts.CredentialLifetime, consoleLifetime), consoleLifetime)
		id := s.keyring.add(identity{
			Credentials: temporaryKeys(lifetime),
			arn:         session.Session(), userID: "AIDA" + session.User, account: Account,
		})
		issued := map[string]any{
			"accessToken": map[string]string{
				"accessKeyId": id.AccessKeyID, "secretAccessKey": id.SecretAccessKey, "sessionToken": id.SessionToken,
			},
			"tokenType": "aws_sigv4", "expiresIn": lifetime.Seconds(), "refreshToken": logins.addLocked(session),
		}
		if in.GrantType == CodeGrant {
			issued["idToken"] = session.idToken()
		}
		return issued, nil
	}
}

// grantedLocked returns the session that a request may have, or nil.
func (l *consoleLogins) grantedLocked(r *request, in consoleGrant) *consoleSession {
	key := l.provenKeyLocked(r)
	if key == nil || in.ClientID != consoleClientID {
		return nil
	}
	challenge := sha256.Sum256([]byte(in.CodeVerifier))
	page, session := l.byCode[in.Code], l.byRefreshToken[in.RefreshToken]
	switch {
	case in.GrantType == RefreshGrant && session != nil && session.Region == r.call.Region && session.key.Equal(key):
		return session
	case in.GrantType == CodeGrant && page.Get("redirect_uri") == in.RedirectURI &&
		page.Get("code_challenge") == base64.RawURLEncoding.EncodeToString(challenge[:]):
		return &consoleSession{ConsoleLogin: ConsoleLogin{User: "console", Region: r.call.Region}, key: key}
	}
	return nil
}

// provenKeyLocked checks a DPoP proof as RFC 9449 does, and returns its key or nil.
func (l *consoleLogins) provenKeyLocked(r *request) *ecdsa.PublicKey {
	decode := func(text string) []byte {
		decoded, _ := base64.RawURLEncoding.DecodeString(text)
		return decoded
	}
	parts := strings.Split(r.Header.Get("DPoP"), ".")
	var header struct {
		Typ, Alg string
		JWK      struct{ Kty, Crv, X, Y string }
	}
	var claims struct {
		Htm, Htu, Jti string
		Iat           int64
	}
	if len(parts) != 3 || json.Unmarshal(decode(parts[0]), &header) != nil ||
		json.Unmarshal(decode(parts[1]), &claims) != nil {
		return nil
	}
	point := slices.Concat([]byte{4}, decode(header.JWK.X), decode(header.JWK.Y))
	key, err := ecdsa.ParseUncompressedPublicKey(elliptic.P256(), point)
	signature := decode(parts[2])
	if err != nil || len(signature) != 64 || slices.Contains(l.proofIDs, claims.Jti) {
		return nil
	}
	l.proofIDs = append(l.proofIDs, claims.Jti)
	digest := sha256.Sum256([]byte(parts[0] + "." + parts[1]))
	valid := header.Typ == "dpop+jwt" && header.Alg == "ES256" && header.JWK.Kty == "EC" && header.JWK.Crv == "P-256" &&
		claims.Htm == r.Method && strings.HasSuffix(claims.Htu, "://"+r.Host+r.URL.Path) &&
		time.Since(time.Unix(claims.Iat, 0)).Abs() < maxClockSkew &&
		ecdsa.Verify(key, digest[:], new(big.Int).SetBytes(signature[:32]), new(big.Int).SetBytes(signature[32:]))
	if !valid {
		return nil
	}
	return key
}
