package awsconfig

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"os"
	"os/user"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

const maxSessionName = 64

// naming holds the role session name for profiles that give none. An SSM session
// belongs to a role and that name, so once a process has a name it keeps it.
type naming struct{ name string }

func (n *naming) settle(person func() string) string {
	if n.name == "" {
		n.name = fitSessionName(cmp.Or(person(), localPerson()))
	}
	return n.name
}

// personBehind returns the name by which AWS knows the client's caller, if that is
// a person's. Tools name other role sessions after the time or the machine.
func personBehind(ctx context.Context, client *sts.Client) string {
	caller, err := client.GetCallerIdentity(ctx, nil)
	if err != nil {
		return ""
	}
	arn := aws.ToString(caller.Arn)
	name := arn[strings.LastIndex(arn, "/")+1:]
	for _, kind := range []string{":user/", ":federated-user/", ":assumed-role/AWSReservedSSO_"} {
		if strings.Contains(arn, kind) {
			return name
		}
	}
	if strings.Contains(name, "@") {
		return name
	}
	return ""
}

// subjectOf returns whom a web identity token is for. Checking the token is STS's job.
func subjectOf(file identityTokenFile) string {
	token, _ := file.GetIdentityToken()
	parts := strings.Split(string(token), ".")
	if len(parts) != 3 {
		return ""
	}
	payload, _ := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	var claims struct{ Email, Sub string }
	_ = json.Unmarshal(payload, &claims)
	return cmp.Or(claims.Email, claims.Sub)
}

func localPerson() string {
	name := "ssm-proxy"
	if current, err := user.Current(); err == nil {
		name = current.Username[strings.LastIndex(current.Username, `\`)+1:]
	}
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	return name + "@" + host
}

var notInSessionName = regexp.MustCompile(`[^\w+=,.@-]`)

// fitSessionName makes any text a name that STS accepts. One that has to change gets
// a digest, so that two people never share a name.
func fitSessionName(text string) string {
	name := notInSessionName.ReplaceAllString(text, "-")
	if name == text && len(name) >= 2 && len(name) <= maxSessionName {
		return name
	}
	digest := "-" + statedir.Name(text)[:8]
	return name[:min(len(name), maxSessionName-len(digest))] + digest
}

// OwnerOf returns the role session name in an SSM session's id, which is that name,
// a hyphen and a random part. It returns "" for an id of any other form.
func OwnerOf(sessionID string) string {
	name := sessionID[:max(0, strings.LastIndex(sessionID, "-"))]
	if name != fitSessionName(name) || name == "ecs-execute-command" {
		return ""
	}
	return name
}
