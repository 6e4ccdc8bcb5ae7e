package awsapi

import "time"

// callTimeout bounds one attempt. These calls take a second or two at most, so by then the network has failed.
const callTimeout = 30 * time.Second
