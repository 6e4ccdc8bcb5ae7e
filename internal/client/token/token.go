// Package token signs IAM tokens for RDS databases and EKS clusters.
package token

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/rds/auth"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
)

// Print is the token command.
func Print(ctx context.Context, env *cli.Env, word, user string) error {
	spec, _ := forward.ParseSpec("0:" + word)
	scopes := env.Scopes()
	switch {
	case spec.Bind != "localhost" || spec.Database+spec.Cluster == "":
		return &hint.Error{Problem: fmt.Sprintf("%q takes no token", word), Hint: "Write rds:NAME or eks:NAME."}
	case (user == "") != (spec.Database == ""):
		return &hint.Error{
			Problem: "rds:NAME needs --db-user, and eks:NAME takes none",
			Hint:    "See `ssm-proxy token --help`.",
		}
	case len(scopes) > 1:
		return &hint.Error{Problem: "a token is for one region, and there are several", Hint: "Choose one with --region."}
	}
	text, err := sign(ctx, env, scopes[0], spec, user)
	if err != nil {
		return env.Failed("cannot make a token for "+word, scopes[0], err)
	}
	_, err = io.WriteString(env.Out.Stdout, text)
	return err
}

func sign(ctx context.Context, env *cli.Env, scope target.Scope, spec forward.Spec, user string) (string, error) {
	config, err := env.AWS(ctx, scope)
	switch {
	case err != nil:
		return "", err
	case config.Region == "":
		return "", target.NoRegion()
	case spec.Cluster != "":
		return execCredential(ctx, config, spec.Cluster)
	}
	database, err := resolve.FindDatabase(ctx, env.Accounts, scope, spec.Database)
	if err != nil {
		return "", err
	}
	if spec.Port != 0 {
		database.Port = spec.Port
	}
	token, err := ForDatabase(ctx, config, database, user)
	return token + "\n", err
}

// CheckDatabase fails for a database that would refuse every token.
func CheckDatabase(database resolve.Database) error {
	if database.TakesTokens {
		return nil
	}
	return &hint.Error{
		Problem: "the database does not have IAM authentication turned on",
		Hint:    "Turn it on in RDS, or give no database user and log in with a password.",
	}
}

// ForDatabase returns a password that opens connections for 15 minutes.
func ForDatabase(ctx context.Context, config aws.Config, database resolve.Database, user string) (string, error) {
	if err := CheckDatabase(database); err != nil {
		return "", err
	}
	endpoint := net.JoinHostPort(database.Host, strconv.Itoa(database.Port))
	return auth.BuildAuthToken(ctx, endpoint, config.Region, user, config.Credentials)
}

// ForCluster returns a bearer token, which is a request to STS that the cluster sends to learn whose it is.
func ForCluster(ctx context.Context, config aws.Config, name string) (string, error) {
	config.APIOptions = nil // They are for requests that are sent.
	client := sts.NewFromConfig(config, sts.WithAPIOptions(
		smithyhttp.SetHeaderValue("x-k8s-aws-id", name),
		smithyhttp.SetHeaderValue("X-Amz-Expires", "60"), // EKS needs it, but goes by the date alone.
	))
	request, err := sts.NewPresignClient(client).PresignGetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return "", err
	}
	return "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(request.URL)), nil
}

// ExecAPI is the version of what kubectl reads from the token command.
const ExecAPI = "client.authentication.k8s.io/v1beta1"

// clusterTokenLife is a minute less than EKS allows.
const clusterTokenLife = 14 * time.Minute

func execCredential(ctx context.Context, config aws.Config, cluster string) (string, error) {
	credentials, err := config.Credentials.Retrieve(ctx)
	if err != nil {
		return "", err
	}
	expires := time.Now().Add(clusterTokenLife)
	if credentials.CanExpire && credentials.Expires.Before(expires) {
		expires = credentials.Expires
	}
	token, err := ForCluster(ctx, config, cluster)
	if err != nil {
		return "", err
	}
	return safetext.JSON(map[string]any{
		"kind": "ExecCredential", "apiVersion": ExecAPI, "spec": struct{}{},
		"status": map[string]string{"expirationTimestamp": expires.UTC().Format(time.RFC3339), "token": token},
	})
}
