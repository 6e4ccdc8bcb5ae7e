package datachannel

// Facts of the protocol.
const (
	// protocolLevel is sent as ClientVersion. It is the oldest that AWS supports,
	// and not our version: below 1.1.70 the agent turns multiplexing off.
	protocolLevel = "1.2.764.0"

	// baseFrameSize is the only payload size that the service is known to take.
	baseFrameSize = 1024

	// terminateFlagAfter is the last agent that does not know flagTerminate.
	terminateFlagAfter = "2.3.722.0"
)

// Our limits on memory.
const (
	// maxMessageSize is a thousand times what the agent sends.
	maxMessageSize = 1 << 20

	// maxFrameSize is half of the largest size reported to work on the service.
	maxFrameSize = 16 << 10

	// maxQueued is what Write accepts ahead of the frames that carry it.
	maxQueued = 64 << 10

	// maxInFlight keeps the largest frames flowing up to a round trip of 130 ms.
	maxInFlight = 2 << 20

	// crowdedWindow takes the place of that and of maxQueued while a server is short of memory.
	crowdedWindow = maxFrameSize

	// maxFlightSpan bounds what the agent must buffer behind one lost frame.
	maxFlightSpan = 4096

	// The agent has no send window, and loses the end of a stream if it is held back.
	// So what is unread, or behind a lost frame, is always taken in: first into
	// memory, then into files. Past the limit for either files or frames, the stream fails.
	maxStreamMemory  = 4 << 20
	maxProcessMemory = 64 << 20
	maxStreamSpool   = 256 << 20
	maxProcessSpool  = 1 << 30
	maxHeldFrames    = 128 << 10 // behind a lost one

	blockSize     = 32 << 10
	spoolFileSize = 8 << 20

	// provenUpload is more than a service would carry at a pace that it objects to.
	provenUpload = 1 << 30

	// ackHistory covers the acknowledgements in transit when a websocket dies.
	// Each that we fail to repeat costs the agent 100 ms.
	ackHistory = 256

	// minWindow keeps the official pace up through a transient delay of a quarter of a second.
	minWindow = 256 << 10
)
