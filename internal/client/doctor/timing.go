package doctor

import "time"

const (
	// identityTimeout is short, since nothing but the report needs STS.
	identityTimeout = 5 * time.Second

	// bannerTimeout allows for an sshd on a host that is under load.
	bannerTimeout = 15 * time.Second

	// sshLoginTimeout is the time that sshd allows a login.
	sshLoginTimeout = 2 * time.Minute
)

// commandTimeout allows for a slow profile script on a busy host.
const commandTimeout = time.Minute
