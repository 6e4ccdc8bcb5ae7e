// Package transfer copies files over several SFTP sessions at once. The agent caps
// each session's speed, but sessions add up. Package plan decides what goes where.
//
// Whatever happens, a file under its final name is one whole version of one source, and
// is on disk before it gets that name; and no two writers share a partial file. The one
// exception is a file that must be written in place, because a rename fails or would lose metadata.
package transfer

// Request is one copy, between this machine and one user's files on one instance.
type Request struct {
	Remote      string // [USER@]TARGET
	Port        string // from a URI, and otherwise empty
	Upload      bool
	Sources     []string
	Destination string

	Recursive bool
	Preserve  bool // modes and times
	Update    bool // pass over files whose size and time match
	Links     bool // copy links as links
	Exclude   []string
	DryRun    bool
	// IntoFolder is for a dry run whose destination is a folder that a real run would have made first.
	IntoFolder bool

	Sessions int  // the most to use
	NoSpare  bool // not even one more for a moment, to replace a slow one
}

// toStdout reports whether the destination is the standard output.
func (r Request) toStdout() bool { return !r.Upload && r.Destination == "-" }
