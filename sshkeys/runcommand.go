package sshkeys

import (
	"cmp"
	"context"
	_ "embed" // for the scripts
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"
	"golang.org/x/crypto/ssh"
)

var (
	//go:embed authorize.sh
	shellScript string
	//go:embed authorize.ps1
	powerShellScript string
)

const (
	// lineLife leaves a minute after the slowest report of success.
	lineLife = 90

	firstPoll = 150 * time.Millisecond
	lastPoll  = time.Second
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
	return awaitCommand(ctx, client, &ssm.GetCommandInvocationInput{CommandId: sent.Command.CommandId, InstanceId: &instanceID})
}

func commandFor(windows bool, instanceID, user string, key ssh.PublicKey) *ssm.SendCommandInput {
	document, script := "AWS-RunShellScript", shellCommand(user, key)
	if windows {
		document, script = "AWS-RunPowerShellScript", powerShellCommand(user, key)
	}
	return &ssm.SendCommandInput{
		DocumentName:   &document,
		InstanceIds:    []string{instanceID},
		Comment:        aws.String("ssm-proxy: allow " + ssh.FingerprintSHA256(key)),
		TimeoutSeconds: aws.Int32(60),
		Parameters:     map[string][]string{"commands": {script}, "executionTimeout": {"60"}},
	}
}

// The user's name is encoded, not quoted: Run Command expands {{ }} in any quotes.
// A key's line is a known type and base64.

func shellCommand(user string, key ssh.PublicKey) string {
	var octal strings.Builder
	for _, b := range []byte(user) {
		fmt.Fprintf(&octal, `\%03o`, b)
	}
	return fmt.Sprintf("KEY_USER=$(printf '%s')\nKEY_LINE='%s'\nKEY_LIFE=%d\n%s", octal.String(), keyLine(key), lineLife, withLF(shellScript))
}

func powerShellCommand(user string, key ssh.PublicKey) string {
	return fmt.Sprintf("$KeyUser = [Text.Encoding]::UTF8.GetString([Convert]::FromBase64String('%s'))\n$KeyLine = '%s'\n$KeyLife = %d\n%s",
		base64.StdEncoding.EncodeToString([]byte(user)), keyLine(key), lineLife, withLF(powerShellScript))
}

// withLF undoes a checkout's CRLF, which sh would not survive.
func withLF(script string) string { return strings.ReplaceAll(script, "\r\n", "\n") }

func awaitCommand(ctx context.Context, client *ssm.Client, input *ssm.GetCommandInvocationInput) error {
	for delay := firstPoll; ; delay = min(delay*3/2, lastPoll) {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return fmt.Errorf("command %s has not finished: %w", aws.ToString(input.CommandId), context.Cause(ctx))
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
		case types.CommandInvocationStatusFailed, types.CommandInvocationStatusTimedOut, types.CommandInvocationStatusCancelled:
			said, _, _ := strings.Cut(strings.TrimSpace(aws.ToString(invocation.StandardErrorContent)), "\n")
			return fmt.Errorf("command %s failed on the instance: %s", aws.ToString(input.CommandId),
				cmp.Or(said, aws.ToString(invocation.StatusDetails), string(invocation.Status)))
		}
	}
}
