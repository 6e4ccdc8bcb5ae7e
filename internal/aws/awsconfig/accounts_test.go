package awsconfig

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

func TestTheRolesOfUsersWhoHaveGoneAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		accounts := NewAccounts(Options{Region: "eu-west-1"})
		accounts.profiles[target.Scope{Region: "eu-west-1"}] = aws.Config{Region: "eu-west-1"}
		scope := target.Scope{Role: "arn:aws:iam::111122223333:role/gateway"}
		for user := range 100 {
			if _, err := accounts.As(fmt.Sprint("user", user)).Config(t.Context(), scope); err != nil {
				t.Fatal(err)
			}
			time.Sleep(unusedRoleLife / 4)
		}
		if len(accounts.roles) > 9 {
			t.Errorf("%d are remembered", len(accounts.roles))
		}
	})
}
