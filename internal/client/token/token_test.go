package token

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

var config = aws.Config{
	Region: "eu-west-1", Credentials: credentials.NewStaticCredentialsProvider("AKIAFAKE", "secret", "a/token+="),
}

// fromCLI runs a command that only signs. Its proxy leads nowhere, in case it should try more.
func fromCLI(t *testing.T, arguments ...string) string {
	command := exec.Command(tools.Need(t, "aws"), arguments...)
	command.Env = []string{
		"HOME=" + t.TempDir(), "AWS_EC2_METADATA_DISABLED=true", "HTTPS_PROXY=http://127.0.0.1:1", "AWS_REGION=eu-west-1",
		"AWS_ACCESS_KEY_ID=AKIAFAKE", "AWS_SECRET_ACCESS_KEY=secret", "AWS_SESSION_TOKEN=a/token+=",
	}
	output, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(output))
}

// sameAtItsTime signs at the second at which the CLI did. The two may differ in the order of the query.
func sameAtItsTime(t *testing.T, theirs string, sign func(*testing.T) (string, error)) {
	canonical := func(address string) (string, url.Values) {
		place, text, _ := strings.Cut(address, "?")
		query, _ := url.ParseQuery(text)
		return strings.TrimSuffix(place, "/") + "?" + query.Encode(), query
	}
	want, query := canonical(theirs)
	signed, err := time.Parse("20060102T150405Z", query.Get("X-Amz-Date"))
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(signed))
		ours, err := sign(t)
		if got, _ := canonical(ours); got != want || err != nil {
			t.Errorf("got  %s, %v\nwant %s", got, err, want)
		}
	})
}

func TestADatabasesTokenIsTheAWSCLIs(t *testing.T) {
	t.Parallel()
	database := resolve.Database{Host: "orders.abc.eu-west-1.rds.test", Port: 5433, TakesTokens: true}
	theirs := fromCLI(t, "rds", "generate-db-auth-token", "--hostname", database.Host, "--port=5433", "--username=a b@c")
	sameAtItsTime(t, theirs, func(t *testing.T) (string, error) {
		return ForDatabase(t.Context(), config, database, "a b@c")
	})
}

func TestAClustersTokenIsTheAWSCLIs(t *testing.T) {
	t.Parallel()
	type credential struct {
		Kind, APIVersion string
		Status           struct{ Token string }
	}
	addressIn := func(t *testing.T, text string) string {
		var got credential
		err := json.Unmarshal([]byte(text), &got)
		encoded, found := strings.CutPrefix(got.Status.Token, "k8s-aws-v1.")
		address, _ := base64.RawURLEncoding.DecodeString(encoded)
		if err != nil || !found || got.Kind != "ExecCredential" || got.APIVersion != ExecAPI {
			t.Fatalf("%v in %s", err, text)
		}
		return string(address)
	}
	theirs := addressIn(t, fromCLI(t, "eks", "get-token", "--cluster-name=shop"))
	sameAtItsTime(t, theirs, func(t *testing.T) (string, error) {
		ours, err := execCredential(t.Context(), config, "shop")
		return addressIn(t, ours), err
	})
}
