package connect

import (
	"context"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
)

// sweepTimeout is short, since it delays our exit. If it expires, the next login removes the key.
const sweepTimeout = 300 * time.Millisecond

// otherKeyFiles returns the files that logins with another type of key use.
func otherKeyFiles(options settings.Options) []string {
	var files []string
	for _, keyType := range []keys.Type{keys.Ed25519, keys.RSA} {
		other := options
		other.KeyType = keyType
		if other.IdentityFile() != options.IdentityFile() {
			files = append(files, other.IdentityFile())
		}
	}
	return files
}

// retireAbandoned removes the keys that killed processes have left in files. It must wait until this
// login is over, since its ssh may have read them.
func retireAbandoned(files []string) {
	ctx, cancel := context.WithTimeout(context.Background(), sweepTimeout)
	defer cancel()
	for _, file := range files {
		path, err := openssh.ExpandHome(file)
		if err != nil {
			continue
		}
		if _, err := keys.ReadPublic(path); err != nil {
			continue
		}
		// The end of a lease retires a key only if it is ours and no other login holds it.
		if lease, err := keys.Acquire(ctx, path, keys.Ed25519); err == nil {
			_ = lease.Release()
		}
	}
}
