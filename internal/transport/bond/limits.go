package bond

// MaxLanes is the most that a client uses at once.
const MaxLanes = 24

// A transfer gets only a few lanes until it has moved shortTransfer bytes. Most end before more could open.
const (
	fewLanes      = 8
	shortTransfer = 3 << 20
)

// Both ends.
const (
	// firstWindow is what each end may send before it has heard from the other.
	firstWindow = 128 << 10
	// maxWindow bounds what an end holds in each direction. It covers 24 lanes of 0.8 MB/s for 200 ms.
	maxWindow = 4 << 20
	// maxChunks bounds the chunks that are under way, whose cost is not in their bytes alone.
	maxChunks = 4096
	// chunkOverhead makes many small chunks fill a lane's window too.
	chunkOverhead = 64
	// maxUnsent is small, since whatever is queued here delays the next keystroke's echo.
	maxUnsent = 64 << 10

	// minLaneWindow keeps one chunk on its way while the one before is acknowledged.
	minLaneWindow = 2 * maxChunk
	// firstLaneWindow fills a session's download at a round trip of 80 ms.
	firstLaneWindow = 4 * maxChunk
	// maxBatch is how much a lane writes at once.
	maxBatch = 4 * maxChunk
)

// The daemon.
const (
	maxBonds = 256
	// maxLanesPerBond leaves room for lanes that the client has given up on without our knowing.
	maxLanesPerBond = 2 * MaxLanes
	maxLanesInAll   = 1024
	// maxPending is for connections that have not said hello.
	maxPending = 128
	// sharedWindow is divided among the bonds.
	sharedWindow = 8 * maxWindow
	// socketBuffer keeps the kernel from queueing megabytes of sshd's output before an echo.
	socketBuffer = 128 << 10
)
