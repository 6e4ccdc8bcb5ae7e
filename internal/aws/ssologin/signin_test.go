package ssologin

import (
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

const (
	registered = `{"clientId":"id","clientSecret":"secret","clientSecretExpiresAt":4000000000}`
	authorized = `{"deviceCode":"device","userCode":"USER","verificationUri":"https://portal.test/"}`
	issued     = `{"accessToken":"new","expiresIn":3600}`
)

// script answers each call with its next line, which is JSON or an error's code. The last line repeats.
type script struct {
	lines []string
	paths []string
	times []time.Time
}

func (s *script) Do(request *http.Request) (*http.Response, error) {
	line := s.lines[min(len(s.paths), len(s.lines)-1)]
	s.paths = append(s.paths, request.URL.Path)
	s.times = append(s.times, time.Now())
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}}
	if !strings.HasPrefix(line, "{") {
		response.StatusCode = http.StatusBadRequest
		response.Header.Set("X-Amzn-Errortype", line)
		line = "{}"
	}
	response.Body = io.NopCloser(strings.NewReader(line))
	return response, nil
}

func scripted(t *testing.T, lines ...string) (Portal, *script) {
	service := &script{lines: lines}
	config := aws.Config{Region: "us-east-1", BaseEndpoint: aws.String("http://127.0.0.1"), HTTPClient: service}
	return Portal{Session: "corp", StartURL: "https://portal.test/start", Config: config, Folder: t.TempDir()}, service
}

var byDeviceCode = Request{UseDeviceCode: true, Show: func(Page) {}}

func TestPollingSlowsDownWhenTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		portal, service := scripted(t, registered, authorized,
			"AuthorizationPendingException", "SlowDownException", "AuthorizationPendingException", issued)
		if err := portal.SignIn(t.Context(), byDeviceCode); err != nil {
			t.Fatal(err)
		}
		var pauses []float64
		for i := 2; i < len(service.times); i++ {
			pauses = append(pauses, service.times[i].Sub(service.times[i-1]).Seconds())
		}
		if want := []float64{5, 5, 10, 10}; !slices.Equal(pauses, want) {
			t.Errorf("paused for %v seconds, want %v", pauses, want)
		}
	})
}

func TestPollingEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		portal, _ := scripted(t, registered, authorized, "AuthorizationPendingException")
		began := time.Now()
		if err := portal.SignIn(t.Context(), byDeviceCode); !errors.Is(err, errTooLate) {
			t.Errorf("got %v", err)
		}
		if waited := time.Since(began); waited != 10*time.Minute {
			t.Errorf("waited %v", waited)
		}
	})
}

func TestAClientThatAWSHasDroppedIsRegisteredAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		portal, service := scripted(t, registered, authorized, issued,
			"InvalidClientException", registered, authorized, issued)
		for range 2 {
			if err := portal.SignIn(t.Context(), byDeviceCode); err != nil {
				t.Fatal(err)
			}
		}
		want := []string{"/device_authorization", "/client/register", "/device_authorization", "/token"}
		if got := service.paths[3:]; !slices.Equal(got, want) {
			t.Errorf("the second sign-in called %q", got)
		}
	})
}

func TestStoredLogins(t *testing.T) {
	// Fake time starts with the year 2000.
	const (
		renewable = `"clientId":"id","clientSecret":"secret","refreshToken":"refresh","accessToken":"old",`
		past      = `"1999-01-01T00:00:00Z"`
		soon      = `"2000-01-01T00:00:30Z"`
		expired   = ""
	)
	for name, c := range map[string]struct{ file, answer, want string }{
		"from an early AWS CLI": {`{"accessToken":"old","expiresAt":"2000-01-01T08:00:00UTC"}`, issued, "old"},
		"with an offset":        {`{"accessToken":"old","expiresAt":"2000-01-01T01:00:00.5+02:00"}`, issued, expired},
		"cut short":             {`{"accessToken":"ol`, issued, expired},
		"about to expire":       {`{` + renewable + `"expiresAt":` + soon + `}`, issued, "new"},
		"refused, but alive":    {`{` + renewable + `"expiresAt":` + soon + `}`, "InvalidGrantException", "old"},
		"refused":               {`{` + renewable + `"expiresAt":` + past + `}`, "InvalidGrantException", expired},
		"of an expired client": {
			`{` + renewable + `"expiresAt":` + past + `,"registrationExpiresAt":` + past + `}`, issued, expired,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			portal, _ := scripted(t, c.answer)
			path := portal.TokenPath()
			if err := errors.Join(os.Mkdir(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(c.file), 0o600)); err != nil {
				t.Fatal(err)
			}
			got, err := portal.accessToken(t.Context(), "")
			if _, isExpired := errors.AsType[*ExpiredError](err); got != c.want || isExpired != (c.want == expired) {
				t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
			}
			if stored, _ := portal.load(); got == "new" && stored.RefreshToken != "refresh" {
				t.Errorf("%s: an answer with no refresh token cost the stored one", name)
			}
		})
	}
}
