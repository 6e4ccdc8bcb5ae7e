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
	// owners holds, by session id, the user id of whoever started the session.
	owners map[string]string
}

func newKeyring() keyring {
	return keyring{owners: map[string]string{}, keys: map[string]identity{AccessKeyID: {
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

func temporaryKeys(lifetime time.Duration) aws.Credentials {
	return aws.Credentials{
		AccessKeyID:     "TEMP" + rand.Text()[:16],
		SecretAccessKey: rand.Text(),
		SessionToken:    rand.Text() + "/+" + rand.Text() + "=",
		CanExpire:       true,
		Expires:         time.Now().Add(lifetime),
	}
}

func (k *keyring) issue(account string, role roleSession, lifetime time.Duration) identity {
	return k.add(identity{
		Credentials: temporaryKeys(lifetime),
		arn:         "arn:aws:sts::" + account + ":assumed-role/" + role.name + "/" + role.sessionName,
		userID:      roleID(account, role.name) + ":" + role.sessionName,
		account:     account,
		role:        role,
	})
}

func (k *keyring) add(id identity) identity {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.keys[id.AccessKeyID] = id
	return id
}

func roleID(account, name string) string {
	return "AROA" + strings.ToUpper(hexDigest([]byte(account + name))[:17])
}

func (k *keyring) setOwner(sessionID string, owner identity) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.owners[sessionID] = owner.userID
}

func (k *keyring) owns(caller identity, sessionID string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.owners[sessionID] == caller.userID
}

// AddUser returns the long-term credentials of a new IAM user in any account.
func (s *Sandbox) AddUser(account, name string) aws.Credentials {
	id := identity{
		Credentials: aws.Credentials{AccessKeyID: "USER" + rand.Text()[:16], SecretAccessKey: rand.Text()},
		arn:         "arn:aws:iam::" + account + ":user/" + name,
		userID:      "AIDA" + rand.Text()[:17],
		account:     account,
	}
	return s.keyring.add(id).Credentials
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
