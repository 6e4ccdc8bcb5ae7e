package consolelogin

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/google/uuid"
)

// coordinateSize is that of P-256, the only curve that AWS uses here.
const coordinateSize = 32

// signProofs returns the middleware that proves, in each attempt, that we hold the session's key (RFC 9449).
func signProofs(pemKey string) (func(*middleware.Stack) error, error) {
	block, _ := pem.Decode([]byte(pemKey))
	if block == nil {
		return nil, errors.New("the key is not PEM")
	}
	key, err := x509.ParseECPrivateKey(block.Bytes)
	if err != nil || key.Curve != elliptic.P256() {
		return nil, errors.New("the key is not a P-256 one")
	}
	sign := middleware.FinalizeMiddlewareFunc("DPoP", func(
		ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
	) (middleware.FinalizeOutput, middleware.Metadata, error) {
		request := in.Request.(*smithyhttp.Request)
		proof, err := newProof(key, request.URL.String())
		if err != nil {
			return middleware.FinalizeOutput{}, middleware.Metadata{}, err
		}
		request.Header.Set("DPoP", proof)
		return next.HandleFinalize(ctx, in)
	})
	return func(stack *middleware.Stack) error { return stack.Finalize.Add(sign, middleware.After) }, nil
}

func newProof(key *ecdsa.PrivateKey, url string) (string, error) {
	encode := base64.RawURLEncoding.EncodeToString
	point, err := key.PublicKey.Bytes()
	if err != nil {
		return "", err
	}
	x, y := point[1:1+coordinateSize], point[1+coordinateSize:]
	header := fmt.Appendf(nil, `{"typ":"dpop+jwt","alg":"ES256","jwk":{"kty":"EC","crv":"P-256","x":%q,"y":%q}}`,
		encode(x), encode(y))
	claims := fmt.Appendf(nil, `{"htm":"POST","htu":%q,"iat":%d,"jti":%q}`, url, time.Now().Unix(), uuid.NewString())
	signed := encode(header) + "." + encode(claims)
	digest := sha256.Sum256([]byte(signed))
	r, s, err := ecdsa.Sign(rand.Reader, key, digest[:])
	if err != nil {
		return "", err
	}
	signature := append(r.FillBytes(make([]byte, coordinateSize)), s.FillBytes(make([]byte, coordinateSize))...)
	return signed + "." + encode(signature), nil
}
