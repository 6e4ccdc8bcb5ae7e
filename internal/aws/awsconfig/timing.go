package awsconfig

import "time"

const (
	// expiryMargin lets a login that begins with some credentials end with them.
	expiryMargin = time.Minute

	// fetchTimeout leaves time to find a phone and type a code.
	fetchTimeout = 5 * time.Minute

	// signInTimeout is more than a question and an approval can take, so it ends only a wait for a stopped process.
	signInTimeout = 15 * time.Minute

	// roleDuration is the AWS CLI's default; the SDK's is 15 minutes.
	roleDuration = time.Hour

	// helperLinger bounds the wait for output that a helper's own child holds open.
	helperLinger = 2 * time.Second
)

// unusedRoleLife is as long as a role's credentials last, so nothing of use is forgotten after it.
const unusedRoleLife = time.Hour
