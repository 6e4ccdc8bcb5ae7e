package awsconfig

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestAFileOverItsLimitIsRefusedByName(t *testing.T) {
	session := sandbox.ConsoleLogin{User: "cyd"}.Session()
	cydsFile := fmt.Sprintf(".aws/login/cache/%x.json", sha256.Sum256([]byte(session)))
	for name, c := range map[string]struct {
		config, file string
		env          []string
		mebibytes    int64
	}{
		"config":              {"", ".aws/config", nil, 16},
		"credentials":         {"", ".aws/credentials", nil, 16},
		"boto's file":         {"", ".boto", nil, 16},
		"AWS_CREDENTIAL_FILE": {"", "big", []string{"AWS_CREDENTIAL_FILE={home}/big"}, 1},
		"ca_bundle":           {asAnn + "ca_bundle = {home}/big", "big", nil, 16},
		"AWS_CA_BUNDLE":       {asAnn, "big", []string{"AWS_CA_BUNDLE={home}/big"}, 16},
		"REQUESTS_CA_BUNDLE":  {asAnn, "big", []string{"REQUESTS_CA_BUNDLE={home}/big"}, 16},
		"SSL_CERT_FILE":       {asAnn, "big", []string{"SSL_CERT_FILE={home}/big"}, 16},
		"SSL_CERT_DIR":        {asAnn, "certs/big", []string{"SSL_CERT_DIR={home}/gone:{home}/certs"}, 16},
		"a web token":         {"", "my token", with(webToken[:1], "AWS_ROLE_ARN="+sandbox.RoleARN), 1},
		"a container's token": {"", "big", with(inTask, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE={home}/big"), 1},
		"a console login":     {cydByDefault, cydsFile, nil, 1},
		"an SSO login": {
			"[default]\n{portal}\n{sso}", fmt.Sprintf(".aws/sso/cache/%x.json", sha1.Sum([]byte(startURL))), nil, 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.use(c.config, c.env...)
			file := w.write(c.file, "")
			must(t, os.Truncate(file, c.mebibytes<<20+1))
			_, err := askUs(t, setup{})
			failsWith(t, err, fmt.Sprintf("%s is over the size limit of %d MiB", file, c.mebibytes))

			must(t, os.Truncate(file, c.mebibytes<<20))
			if _, err := askUs(t, setup{}); err != nil && strings.Contains(err.Error(), "size limit") {
				t.Errorf("at the limit: %v", err)
			}
		})
	}
}

func TestAHelpersOutputHasALimit(t *testing.T) {
	w := newWorld(t)
	w.write("padded", "#!/bin/sh\n{ cat ~/ann.json; yes ''; } | head -c \"$1\"\n")
	w.write("stubborn", "#!/bin/sh\nhead -c 3000000 /dev/zero 2>/dev/null; exec sleep 3600\n")
	w.use(running(fmt.Sprint("{home}/padded ", 1<<20)))
	isCalled(t, w.load(Options{}), "ann")
	for _, command := range []string{fmt.Sprint("{home}/padded ", 1<<20+1), "{home}/stubborn"} {
		w.use(running(command))
		_, err := whoAmI(t, w.load(Options{}))
		failsWith(t, err, "printed more than 1 MiB")
	}
}

func TestAFileOverTheLimitInTheCLIsCacheIsPassedOver(t *testing.T) {
	w := newWorld(t)
	w.use(roleFromBase + annAsBase)
	const bobAsRole = `{"AssumedRoleUser":{"Arn":"arn:aws:sts::` + sandbox.Account + `:assumed-role/%s/me"},` +
		`"Credentials":{"AccessKeyId":"{bob.id}","SecretAccessKey":"{bob.secret}",` +
		`"Expiration":"2099-01-01T00:00:00Z"}}%s`
	role := sandbox.RoleARN[strings.LastIndex(sandbox.RoleARN, "/")+1:]
	for padding, want := range map[int]string{0: "bob", 1 << 20: "me"} {
		w.write(".aws/cli/cache/a.json", fmt.Sprintf(bobAsRole, role, strings.Repeat(" ", padding)))
		isCalled(t, w.load(Options{SessionName: "me"}), want)
	}
}
