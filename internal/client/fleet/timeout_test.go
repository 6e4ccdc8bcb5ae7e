package fleet

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// slowAWS has a node on each of its pages, and takes its time over every call.
type slowAWS struct {
	delay  time.Duration
	served atomic.Int32
}

const slowPages = 10

func (s *slowAWS) Do(request *http.Request) (*http.Response, error) {
	select {
	case <-time.After(s.delay):
	case <-request.Context().Done():
		return nil, request.Context().Err()
	}
	body := "<DescribeInstancesResponse><reservationSet/></DescribeInstancesResponse>"
	if request.Header.Get("X-Amz-Target") != "" {
		page := s.served.Add(1)
		token := fmt.Sprint(page)
		if page == slowPages {
			token = ""
		}
		body = fmt.Sprintf(`{"InstanceInformationList":[{"InstanceId":"mi-%017d"}],"NextToken":%q}`, page, token)
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func listWithDelay(t *testing.T, delay time.Duration) (Listing, time.Duration) {
	config := aws.Config{Region: "us-east-1", HTTPClient: &slowAWS{delay: delay}}
	start := time.Now()
	given := listPlace(t.Context(), withTimeout{awsapi.Fixed(config)}, target.Place{}, filter{})
	return given, time.Since(start)
}

func TestAPlaceThatHangsIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		given, took := listWithDelay(t, time.Hour)
		if len(given.Failures) != 1 || !errors.Is(given.Failures[0].Err, errCallTimeout) || took != callTimeout {
			t.Errorf("got %v after %v", given.Failures, took)
		}
	})
}

func TestALargePlaceMayTakeLongerThanOneCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		given, took := listWithDelay(t, callTimeout/2)
		if len(given.Failures) > 0 || len(given.Instances) != slowPages || took <= callTimeout {
			t.Errorf("got %d instances and %v after %v", len(given.Instances), given.Failures, took)
		}
	})
}
