package sshkeys

import (
	"testing"

	"golang.org/x/crypto/ssh"
)

func TestInstanceConnectUserNames(t *testing.T) {
	for name, want := range map[string]bool{
		"ec2-user": true, "_svc": true, "a.b@corp": true, "host$": true, "1st": true,
		"123": false, "-x": false, "a b": false, `corp\a`: false, "a$b": false, "": false, "a\n": false,
	} {
		if got := instanceConnectUser.MatchString(name); got != want {
			t.Errorf("%q: %v", name, got)
		}
	}
}

func TestParseConsole(t *testing.T) {
	const begin, end = "-----BEGIN SSH HOST KEY KEYS-----\r\n", "\r\n-----END SSH HOST KEY KEYS-----\r\n"
	host := keyLine(newKey(t))
	other := keyLine(newKey(t))
	for name, test := range map[string]struct{ output, want string }{
		"users' keys outside": {other + "\n" + begin + "[ 9.1] " + host + " root@x" + end + other, host},
		"an earlier boot":     {begin + other + end + begin + host + end, host},
		"a torn line":         {begin + other[:50] + "[ 9.2] eth0: up\r\n" + other[50:] + "\r\n" + host + end, host},
		"no end":              {begin + host, ""},
	} {
		got := ""
		for _, key := range parseConsole(test.output) {
			got += keyLine(key)
		}
		if got != test.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func newKey(t *testing.T) ssh.PublicKey {
	signer, err := NewSigner(Ed25519)
	if err != nil {
		t.Fatal(err)
	}
	return signer.PublicKey()
}
