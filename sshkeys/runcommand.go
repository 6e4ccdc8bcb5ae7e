package sshkeys

import (
	"cmp"
	"context"
	_ "embed" // for the scripts
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

const (
	// lineLifeSeconds leaves a minute after the slowest report of success.
	lineLifeSeconds = 90

	// commandTimeoutSeconds keeps a command from running long after its login has given up.
	commandTimeoutSeconds = 60

	// Polls begin quickly, since a login waits for them, and slow down to stay under the rate limit.
	firstPollDelay = 150 * time.Millisecond
	maxPollDelay   = time.Second
)

var (
	//go:embed authorize.sh
	shellScript string
	//go:embed authorize.ps1
	powerShellScript string
)

// RunCommand delivers keys through SSM Run Command, as a line of authorized_keys
// that expires by itself. It serves Windows, nodes outside EC2, and images without
// Instance Connect. The permission that it needs amounts to root on the host.
type RunCommand struct {
	Config aws.Config
	// Windows selects PowerShell. If AWS says that is wrong, the other is tried.
	Windows bool
}

// Push lets key log in to the instance as user for at least the next 60 seconds.
func (r RunCommand) Push(ctx context.Context, instanceID, user string, key ssh.PublicKey) error {
	if user == "" || len(user) > 256 || strings.ContainsFunc(user, unicode.IsControl) {
		return fmt.Errorf("%.300q is not a user name", user)
	}
	if _, certificate := key.(*ssh.Certificate); certificate {
		return errors.New("a certificate cannot be put in authorized_keys")
	}
	client := ssm.NewFromConfig(r.Config)
	sent, err := client.SendCommand(ctx, commandFor(r.Windows, instanceID, user, key))
	if _, wrong := errors.AsType[*types.UnsupportedPlatformType](err); wrong {
		sent, err = client.SendCommand(ctx, commandFor(!r.Windows, instanceID, user, key))
	}
	if err != nil {
		return err
	}
	if sent.Command == nil {
		return errors.New("SendCommand named no command")
	}
	invocation := &ssm.GetCommandInvocationInput{CommandId: sent.Command.CommandId, InstanceId: &instanceID}
	return awaitCommand(ctx, client, invocation)
}

func commandFor(windows bool, instanceID, user string, key ssh.PublicKey) *ssm.SendCommandInput {
	document := "AWS-RunShellScript"
	script := shellCommand(user, key)
	if windows {
		document = "AWS-RunPowerShellScript"
		script = powerShellCommand(user, key)
	}
	return &ssm.SendCommandInput{
		DocumentName:   &document,
		InstanceIds:    []string{instanceID},
		Comment:        aws.String("ssm-proxy: allow " + ssh.FingerprintSHA256(key)),
		TimeoutSeconds: aws.Int32(commandTimeoutSeconds),
		Parameters: map[string][]string{
			"commands":         {script},
			"executionTimeout": {strconv.Itoa(commandTimeoutSeconds)},
		},
	}
}

// The user's name is encoded, not quoted: Run Command expands {{ }} in any quotes.
// A key's line is a known type and base64.

func shellCommand(user string, key ssh.PublicKey) string {
	var octal strings.Builder
	for _, b := range []byte(user) {
		fmt.Fprintf(&octal, `\%03o`, b)
	}
	return fmt.Sprintf("KEY_USER=$(printf '%s')\nKEY_LINE='%s'\nKEY_LIFE=%d\n%s",
		octal.String(), keyLine(key), lineLifeSeconds, shellScript)
}

func powerShellCommand(user string, key ssh.PublicKey) string {
	const format = "$KeyUser = [Text.Encoding]::UTF8.GetString([Convert]::FromBase64String('%s'))\n" +
		"$KeyLine = '%s'\n$KeyLife = %d\n%s"
	encodedUser := base64.StdEncoding.EncodeToString([]byte(user))
	return fmt.Sprintf(format, encodedUser, keyLine(key), lineLifeSeconds, powerShellScript)
}

func awaitCommand(ctx context.Context, client *ssm.Client, input *ssm.GetCommandInvocationInput) error {
	delays := pace.Exponential{First: firstPollDelay, Max: maxPollDelay, Factor: 1.5}
	for poll := 1; ; poll++ {
		if err := pace.Sleep(ctx, delays.Delay(poll)); err != nil {
			return fmt.Errorf("command %s has not finished: %w", aws.ToString(input.CommandId), err)
		}
		invocation, err := client.GetCommandInvocation(ctx, input)
		if _, tooSoon := errors.AsType[*types.InvocationDoesNotExist](err); tooSoon {
			continue
		}
		if err != nil {
			return err
		}
		switch invocation.Status {
		case types.CommandInvocationStatusSuccess:
			return nil
		case types.CommandInvocationStatusFailed,
			types.CommandInvocationStatusTimedOut,
			types.CommandInvocationStatusCancelled:
			said, _, _ := strings.Cut(strings.TrimSpace(aws.ToString(invocation.StandardErrorContent)), "\n")
			return fmt.Errorf("command %s failed on the instance: %s", aws.ToString(input.CommandId),
				cmp.Or(said, aws.ToString(invocation.StatusDetails), string(invocation.Status)))
		}
	}
}
