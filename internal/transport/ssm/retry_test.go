package ssm_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	sdk "github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// script answers each request by its next letter: t throttles, f fails with HTTP 500,
// and d denies, as it also does once the letters have run out.
type script struct {
	letters string
	calls   int
}

func (s *script) Do(*http.Request) (*http.Response, error) {
	status := http.StatusBadRequest
	code := "AccessDeniedException"
	switch rest := s.letters[min(s.calls, len(s.letters)):]; {
	case strings.HasPrefix(rest, "t"):
		code = "ThrottlingException"
	case strings.HasPrefix(rest, "f"):
		status = http.StatusInternalServerError
		code = "InternalFailure"
	}
	s.calls++
	body := io.NopCloser(strings.NewReader(`{"__type":"` + code + `"}`))
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: body}, nil
}

func scripted(s *script) aws.Config {
	return aws.Config{
		Region:      "us-east-1",
		Credentials: credentials.NewStaticCredentialsProvider("id", "secret", ""),
		HTTPClient:  s,
		Retryer:     awsapi.NewRetryer,
	}
}

const someInstance = "i-0123456789abcdef0"

func dialWith(t *testing.T, config aws.Config, settings ssm.Settings) error {
	sessions := ssm.Transport{Configs: awsapi.Fixed(config), Settings: settings}
	_, err := sessions.Dial(t.Context(), target.ByID(someInstance, target.Scope{}), 22)
	return err
}

func TestAttempts(t *testing.T) {
	for letters, want := range map[string]int{
		"dt":                      1,
		"ffd":                     3,
		"ffff":                    3,
		"tttfd":                   5,
		"tttffff":                 6,
		"fftffd":                  6,
		strings.Repeat("t", 500):  180,
		strings.Repeat("tf", 500): 180,
	} {
		synctest.Test(t, func(t *testing.T) {
			// A Transport has a loop of its own. The SDK's client is used twice, as by a paginator.
			s := &script{letters: letters}
			client := sdk.NewFromConfig(scripted(s))
			dial := func() { _ = dialWith(t, scripted(s), ssm.Settings{}) }
			call := func() {
				_, _ = client.GetConnectionStatus(t.Context(), &sdk.GetConnectionStatusInput{Target: new(someInstance)})
			}
			for i, try := range []func(){dial, call, call} {
				s.calls = 0
				try()
				if s.calls != want {
					t.Errorf("%.10s, way %d: %d attempts, not %d", letters, i, s.calls, want)
				}
			}
		})
	}
}

func TestThrottlingIsWaitedOutForAboutTwoMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		err := dialWith(t, scripted(&script{letters: strings.Repeat("t", 500)}), ssm.Settings{})
		if waited := time.Since(began); waited < 80*time.Second || waited > 160*time.Second {
			t.Errorf("gave up after %v with %v", waited, err)
		}
	})
}

func TestOneTryIsRetriedAfterFaultsButNotAfterThrottling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{letters: "fttt"}
		if err := dialWith(t, scripted(s), ssm.Settings{OneTry: true}); !ssm.IsThrottledStart(err) || s.calls != 2 {
			t.Errorf("%d attempts, and then %v", s.calls, err)
		}
	})
}
