package gateway

import "time"

// The tests in this package see the gateway as its clients do. These are the times, sizes and words that they expect.

const (
	handshakeTimeout       = 30 * time.Second
	maxAdmissionWait       = 45 * time.Second
	minSignInTime          = 10 * time.Second
	maxRateWait            = 30 * time.Second
	otherScopesGrace       = 3 * time.Second
	cacheTTL               = 15 * time.Second
	inputStallTimeout      = 6 * time.Second
	unaskedLoginDelay      = time.Second
	keepAliveCheckInterval = 15 * time.Second
	lostInstanceGrace      = time.Second
	failedLoginGrace       = 2 * time.Second
	lastWriteTimeout       = 250 * time.Millisecond
)

const (
	maxWaitingPerSource = 1024
	maxSignInInput      = 128 << 10
	burstSeconds        = 4
	userDenialBurst     = 500
	userListingBurst    = 20
	maxOpenListings     = 8
	fileEventsPerSecond = 500
	fileEventBurst      = 10_000
	maxAuditedCommand   = 4096

	statusFailed = 1
	statusUsage  = 2
)

const (
	recordingNotice = "ssm-gatewayd: this session is recorded.\n"

	reasonCannotRecord    = "the gateway cannot write the recording"
	reasonDisconnected    = "an operator disconnected the user"
	reasonInstanceHungUp  = "lost the instance: it closed the connection, as it does when it stops or reboots"
	reasonInstanceRefused = "the instance refused the request"
	reasonMenuTimeout     = "nothing was chosen in time"
	reasonNoLongerAllowed = "the configuration no longer allows it"
	reasonTooFast         = "too many new sessions at once; try again shortly"
	reasonTooManyDenials  = "too many denials"
	reasonUploadCut       = "the client closed the tunnel before all that it sent was delivered"
)
