package sandbox

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// The long-term credentials in Env, and whose they are.
const (
	AccessKeyID     = "AKIDSANDBOXEXAMPLE"
	SecretAccessKey = "sandbox-secret-that-opens-nothing-real"
	UserARN         = "arn:aws:iam::" + Account + ":user/sandbox"
)

// identity is an access key and its owner.
type identity struct {
	aws.Credentials
	arn     string
	userID  string
	account string
	role    roleSession // Zero for a user.
}

// roleSession is one assumption of a role.
type roleSession struct {
	name, sessionName, sourceIdentity string
}

// name is the user's or the role session's.
func (id identity) name() string {
	return id.arn[strings.LastIndex(id.arn, "/")+1:]
}

type keyring struct {
	mu   sync.Mutex
	keys map[string]identity
}

func newKeyring() keyring {
	return keyring{keys: map[string]identity{AccessKeyID: {
		Credentials: aws.Credentials{AccessKeyID: AccessKeyID, SecretAccessKey: SecretAccessKey},
		arn:         UserARN,
		userID:      "AIDASANDBOXUSER",
		account:     Account,
	}}}
}

func (k *keyring) find(accessKey string) (identity, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	id, ok := k.keys[accessKey]
	return id, ok
}

func (k *keyring) issue(account string, role roleSession, lifetime time.Duration) identity {
	id := identity{
		Credentials: aws.Credentials{
			AccessKeyID:     "TEMP" + rand.Text()[:16],
			SecretAccessKey: rand.Text(),
			SessionToken:    rand.Text() + "/+" + rand.Text() + "=",
			CanExpire:       true,
			Expires:         time.Now().Add(lifetime),
		},
		arn:     "arn:aws:sts::" + account + ":assumed-role/" + role.name + "/" + role.sessionName,
		userID:  "AROASANDBOXROLE:" + role.sessionName,
		account: account,
		role:    role,
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.keys[id.AccessKeyID] = id
	return id
}

// IssueCredentials returns new temporary credentials, as for a
// credential_process to print.
func (s *Sandbox) IssueCredentials(lifetime time.Duration) aws.Credentials {
	return s.keyring.issue(Account, roleSession{name: "sandbox", sessionName: "issued"}, lifetime).Credentials
}

// ExpireCredentials makes the given access keys expire now. With none given,
// all temporary credentials issued so far do.
func (s *Sandbox) ExpireCredentials(accessKeys ...string) {
	s.keyring.mu.Lock()
	defer s.keyring.mu.Unlock()
	for key, id := range s.keyring.keys {
		if slices.Contains(accessKeys, key) || len(accessKeys) == 0 && id.SessionToken != "" {
			id.CanExpire, id.Expires = true, time.Now()
			s.keyring.keys[key] = id
		}
	}
}
