package ssologin

import "time"

const (
	// approvalTimeout is how long AWS's device codes last, and how long the AWS CLI waits for a browser.
	approvalTimeout = 10 * time.Minute

	// defaultPollInterval and slowDownStep are RFC 8628's.
	defaultPollInterval = 5 * time.Second
	slowDownStep        = 5 * time.Second

	// renewalMargin allows for a slow call and a clock that is a little off.
	renewalMargin = time.Minute

	// registrationMargin spares a new login a client that soon expires, which would end its renewals.
	registrationMargin = 7 * 24 * time.Hour

	// browserRequestTimeout frees the connections that a browser opens in advance and never uses.
	browserRequestTimeout = 30 * time.Second

	// tokenCheck is how soon an offer notices a sign-in that was made elsewhere.
	tokenCheck = time.Second

	// waitNotice is long enough for whoever holds the offer's lock to have named its terminal.
	waitNotice = time.Second
)
