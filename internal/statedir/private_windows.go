package statedir

import "io/fs"

// isPrivate relies on Windows giving each user a temporary folder of their own.
func isPrivate(fs.FileInfo) bool { return true }
