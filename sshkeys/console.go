package sshkeys

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"golang.org/x/crypto/ssh"
)

// ConsoleHostKeys returns the host keys that cloud-init printed on an instance's
// console. It prints them at first boot only, so there are often none. No keys and
// no error mean that the console was read, and shows none.
func ConsoleHostKeys(ctx context.Context, config aws.Config, instanceID string) (keys []ssh.PublicKey, err error) {
	client := ec2.NewFromConfig(config)
	// Only Nitro instances have the latest output; only the snapshot may still hold the boot.
	keys, latestErr := readConsole(ctx, client, &ec2.GetConsoleOutputInput{InstanceId: &instanceID, Latest: new(true)})
	if len(keys) > 0 {
		return keys, nil
	}
	keys, err = readConsole(ctx, client, &ec2.GetConsoleOutputInput{InstanceId: &instanceID})
	if len(keys) > 0 || err != nil || isUnsupported(latestErr) {
		return keys, err
	}
	return nil, latestErr
}

// isUnsupported takes any refusal of the request itself, since AWS does not say which code it gives.
func isUnsupported(err error) bool {
	reply, answered := errors.AsType[*awshttp.ResponseError](err)
	throttle := retry.ThrottleErrorCode{Codes: retry.DefaultThrottleErrorCodes}
	return answered && reply.HTTPStatusCode() == http.StatusBadRequest && throttle.IsErrorThrottle(err) != aws.TrueTernary
}

func readConsole(ctx context.Context, client *ec2.Client, input *ec2.GetConsoleOutputInput) ([]ssh.PublicKey, error) {
	reply, err := client.GetConsoleOutput(ctx, input)
	if err != nil {
		return nil, err
	}
	output, err := base64.StdEncoding.DecodeString(aws.ToString(reply.Output))
	if err != nil || reply.InstanceId == nil {
		return nil, errors.New("the reply to ec2:GetConsoleOutput is malformed")
	}
	return parseConsole(string(output)), nil
}

var consoleKey = regexp.MustCompile(`(?:ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp\d+) AAAA[0-9A-Za-z+/]+=*`)

// parseConsole reads the last whole block. Kernel messages may cut into it, and
// keys outside it are users' keys.
func parseConsole(output string) (keys []ssh.PublicKey) {
	end := strings.LastIndex(output, "-----END SSH HOST KEY KEYS-----")
	begin := strings.LastIndex(output[:max(end, 0)], "-----BEGIN SSH HOST KEY KEYS-----")
	if begin < 0 {
		return nil
	}
	for _, line := range consoleKey.FindAllString(output[begin:end], -1) {
		if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil {
			keys = append(keys, key)
		}
	}
	return keys
}
