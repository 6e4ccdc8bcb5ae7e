package awsconfig

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/ssologin"
	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

const (
	// fetchTimeout leaves time to find a phone and type a code.
	fetchTimeout = 5 * time.Minute
	// helperLinger bounds the wait for output that a helper's own child holds open.
	helperLinger = 2 * time.Second
)

// helper is a credential_process setting.
type helper struct {
	line   string
	detach func(*exec.Cmd) // may be nil
}

func (h helper) Retrieve(ctx context.Context) (aws.Credentials, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	printed, stdout := io.Pipe()
	var output []byte
	var tooLarge error
	var reading sync.WaitGroup
	reading.Go(func() {
		if output, tooLarge = bounded.ReadAll(printed, "the output", awsapi.MaxTokenSize); tooLarge != nil {
			stop() // A helper may carry on when its output is closed.
		}
		_ = printed.Close()
	})
	var cmd *exec.Cmd
	build := processcreds.NewCommandBuilderFunc(func(ctx context.Context) (_ *exec.Cmd, err error) {
		cmd, err = h.command(ctx)
		if err != nil {
			return nil, err
		}
		cmd.Stdout = stdout
		cmd.WaitDelay = helperLinger
		if h.detach != nil {
			cmd.Stdin = nil
			cmd.Stderr = nil
			h.detach(cmd)
		}
		return cmd, nil
	})
	// The SDK's minute is too short for a helper that sends the user to a browser.
	withTimeout := func(o *processcreds.Options) { o.Timeout = fetchTimeout }
	fetched, err := processcreds.NewProviderCommand(build, withTimeout).Retrieve(ctx)
	_ = stdout.Close()
	reading.Wait()
	if err == nil && tooLarge == nil {
		return fetched, nil
	}

	// The SDK's error is dropped, since it may quote the output, which is secret.
	outcome := "printed something other than credentials"
	switch {
	case tooLarge != nil:
		outcome = fmt.Sprintf("printed more than %d MiB", awsapi.MaxTokenSize>>20)
	case ctx.Err() != nil:
		outcome = fmt.Sprintf("did not finish in %v", fetchTimeout)
	case cmd == nil || cmd.ProcessState == nil:
		outcome = "could not be started"
	case !cmd.ProcessState.Success():
		outcome = "failed with " + cmd.ProcessState.String()
	default:
		if fetched, ok := readLeniently(output); ok {
			return fetched, nil
		}
	}
	return aws.Credentials{}, &hint.Error{
		Problem: "the profile's credential_process " + outcome,
		Hint:    "Run that command by hand to see why. As in the AWS CLI, variables in its arguments are not expanded.",
	}
}

// command runs the helper without a shell, as the AWS CLI does, unless the line can
// only have been meant for one, as the SDKs allow.
func (h helper) command(ctx context.Context) (*exec.Cmd, error) {
	line := h.line
	words, ok := splitCommand(line)
	if ok && len(words) > 0 && !slices.ContainsFunc(words, h.isShellSyntax) {
		if _, err := exec.LookPath(words[0]); err == nil {
			cmd := exec.CommandContext(ctx, words[0], words[1:]...)
			cmd.Stdin = os.Stdin
			cmd.Stderr = os.Stderr
			return cmd, nil
		}
	}
	if ok && len(words) == 1 && strings.ContainsAny(line[:1], `"'`) {
		line = words[0] // the whole command is in quotes
	}
	return processcreds.DefaultNewCommandBuilder{Args: []string{line}}.NewCommand(ctx)
}

var shellSyntax = regexp.MustCompile(`^(\|\|?|&&|[0-9]?[<>]([/&].*)?|(~|\$HOME|\$\{HOME\})/.*)$`)

func (h helper) isShellSyntax(word string) bool {
	return shellSyntax.MatchString(word) && slices.Contains(strings.Fields(h.line), word)
}

// readLeniently takes output that the AWS CLI accepts and the SDK does not, such as
// the times that date(1) and Python print.
func readLeniently(output []byte) (aws.Credentials, bool) {
	var printed struct {
		Version                                                float64
		AccessKeyID, SecretAccessKey, SessionToken, Expiration string
	}
	if json.Unmarshal(output, &printed) != nil || printed.Version != 1 {
		return aws.Credentials{}, false
	}
	fetched := aws.Credentials{
		AccessKeyID:     printed.AccessKeyID,
		SecretAccessKey: printed.SecretAccessKey,
		SessionToken:    printed.SessionToken,
		Source:          processcreds.ProviderName,
	}
	// Credentials whose expiry is unreadable are renewed when AWS rejects them.
	fetched.Expires, fetched.CanExpire = ssologin.ParseTime(printed.Expiration)
	return fetched, fetched.HasKeys()
}
